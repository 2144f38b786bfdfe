//! Running a community: take-downs, hiding, quotas, leaving and the dashboard.

mod dashboard;
mod erasure;
mod hiding;
mod in_chromium;
mod quotas;
mod takedowns;

//! What needs attention, and how the server grows.

use std::time::Duration;

use maud::{Markup, html};
use precast_node::{BackupState, Overview};

use super::{
    chart::chart,
    visit::Visit,
    widgets::{button, form, size, time},
};
use crate::base::error::ApiResult;

/// A certificate from ACME is renewed long before this.
const CERTIFICATE_WARNING: Duration = Duration::from_hours(14 * 24);
const PEERS_NAMED: usize = 5;

pub(super) async fn render(visit: &Visit) -> ApiResult<Markup> {
    let overview = visit.administration().overview().await?;
    let mut problems = Vec::from_iter((overview.open_reports > 0).then(|| {
        html! { a href="/admin/reports" { "Open reports: " (overview.open_reports) } }
    }));
    if visit.is_operator() {
        problems.extend(operators_problems(visit, &overview));
        let feed_error = visit.node().event_feed().state().await?.and_then(|feed| feed.error);
        problems.extend(feed_error.map(|error| html! { "Events do not reach Redis: " bdi { (error) } }));
    }
    let (days, number) = (&overview.days, |count: u64| count.to_string());
    Ok(html! {
        section #attention {
            h2 { "Needs attention" }
            @if problems.is_empty() { p.notice.good { "Nothing." } }
            ul.rows.bad { @for problem in problems { li { (problem) } } }
        }
        div.charts {
            (chart("Users", days, |day| day.users, number))
            (chart("Active users", days, |day| day.active_users, number))
            (chart("Posts", days, |day| day.posts, number))
            (chart("Storage", days, |day| day.storage_bytes, size))
            (chart("Requests a day", days, |day| day.requests, number))
        }
        p.muted { "One bar for each of the last 90 days, in UTC. An active user has written something in the last 30 days. The figures are updated every 15 minutes." }
        @if let Some(backups) = overview.backups.as_ref().filter(|_| visit.is_operator()) { (backup_section(visit, backups)) }
    })
}

fn operators_problems(visit: &Visit, overview: &Overview) -> Vec<Markup> {
    let mut problems = Vec::new();
    for (peer, error) in overview.peers_down.iter().take(PEERS_NAMED) {
        problems.push(
            html! { a href="/admin/peers" { "Deliveries to " (peer) " are waiting" } ": " bdi { (error) } },
        );
    }
    if overview.peers_down.len() > PEERS_NAMED {
        problems.push(html! { (overview.peers_down.len()) " peers are down, and " (overview.backlog) " deliveries are waiting." });
    }
    if overview.jobs_given_up > 0 {
        problems.push(html! { a href="/admin/jobs" { "Jobs that have failed: " (overview.jobs_given_up) } });
    }
    for add_on in visit.dashboard.gateway.add_ons.iter().filter(|add_on| add_on.status().problem.is_some()) {
        problems
            .push(html! { a href="/admin/jobs" { "The add-on " (add_on.settings.name) " does not answer" } });
    }
    for task in visit.node().tasks().failing() {
        problems.push(html! { "The background task “" (task) "” has crashed. The log has the cause." });
    }
    if let Some(free) = overview.low_disk_bytes {
        problems.push(html! { "The disk has only " (size(free)) " free, so uploads have stopped." });
    }
    if let Some(expiry) =
        visit.dashboard.certificate_expiry.get().filter(|at| *at < overview.now + CERTIFICATE_WARNING)
    {
        problems.push(html! { "The certificate ends at " (time(&expiry.to_string())) "." });
    }
    problems.extend(backup_problem(visit, overview));
    problems
}

fn backup_problem(visit: &Visit, overview: &Overview) -> Option<Markup> {
    let Some((backups, interval)) =
        overview.backups.as_ref().zip(visit.node().settings().services.backup_interval)
    else {
        return Some(html! { "No backups are scheduled. Set " code { "backup-to" } "." });
    };
    match (&backups.error, backups.succeeded_at()) {
        (Some(error), _) => Some(html! { "The last backup has failed: " bdi { (error) } }),
        (None, Some(at)) if at + 2 * interval < overview.now => {
            Some(html! { "The last backup is old: " (time(&at.to_string())) })
        }
        (None, _) => None,
    }
}

fn backup_section(visit: &Visit, backups: &BackupState) -> Markup {
    html! {
        section.notice #backups {
            h2 { "Backups" }
            p {
                @match backups.succeeded_at() {
                    Some(at) => { "The last good one is of " (time(&at.to_string())) ", at " code { (backups.place.as_deref().unwrap_or_default()) } "." }
                    None => "There is none yet.",
                }
                @if backups.is_under_way() { " One is under way." }
            }
            (form(visit, &[], button("back-up", "Back up now")))
        }
    }
}

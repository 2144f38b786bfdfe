//! The server as its clients and its operator meet it. Everything stays on loopback.

mod client;
mod command;
mod explorer;
mod federation;
mod harness;
mod official_client;
mod replicas;
mod routes;
mod secrecy;

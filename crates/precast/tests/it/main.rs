//! The server as its clients and its operator meet it. Everything stays on loopback.

mod add_ons;
mod background;
mod client;
mod command;
mod explorer;
mod federation;
mod format;
mod harness;
mod layering;
mod manual;
mod moderation;
mod official_client;
mod parsers;
mod replicas;
mod routes;
mod secrecy;
mod services;
mod simulation;
mod wire;

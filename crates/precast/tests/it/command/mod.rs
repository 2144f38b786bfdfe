mod client;
mod identity;
mod serve;

mod client;
mod identity;
mod serve;
mod social;

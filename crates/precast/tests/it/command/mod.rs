mod client;
mod identity;
mod operator;
mod serve;
mod social;

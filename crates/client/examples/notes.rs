//! Signs up at a server with open registration, writes some notes in one batch, and lists them.
//!
//! `cargo run --example notes -- http://127.0.0.1:8000`

use futures_util::TryStreamExt;
use precast_client::{
    Batch, Client, Query, Request, Result,
    protocol::{Draft, Item, Order, SecretKey, Signer},
};

#[tokio::main]
async fn main() -> Result<()> {
    let server = std::env::args().nth(1).unwrap_or_else(|| "http://127.0.0.1:8000".into());
    for note in write_and_list(&server).await? {
        println!("{note}");
    }
    Ok(())
}

pub(crate) async fn write_and_list(server: &str) -> Result<Vec<String>> {
    let signer = Signer::master(SecretKey::generate());
    let notes = format!("cckv://{}/notes", signer.ccid());
    let client = Client::builder(server).signer(signer).build()?;
    client.register(None, None).await?;

    let mut batch = Batch::new();
    let mut tickets = Vec::new();
    for text in ["sign", "commit", "query"] {
        let signed = client.sign(&Draft::record(format!("{notes}/{text}"), text)).await?;
        tickets.push(batch.add(Request::commit(&signed)));
    }
    let mut answers = client.run(batch).await;
    for ticket in tickets {
        answers.take(ticket)?;
    }

    let mut listed = Vec::new();
    let mut items = client.list(Query::parent(notes).order(Order::Asc));
    while let Some(item) = items.try_next().await? {
        if let Item::Document(signed) = item {
            listed.push(client.verify(&signed).await?.value.to_string());
        }
    }
    Ok(listed)
}

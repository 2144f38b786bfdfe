//! The rows about the dashboard, and about what hiding costs readers.

use anyhow::{Context, Result};
use precast_protocol::{Draft, SecretKey, Signer};
use serde_json::json;

use crate::{
    baseline::Listing,
    calls::at_random,
    data::{DOMAIN, now},
    http::{Call, Connection},
    instance::Instance,
    load::{Load, compare},
    table::Table,
};

const USERS_PER_OWNER: usize = 10;

pub(crate) async fn pages(small: &Instance, large: &Instance, table: &mut Table) -> Result<()> {
    let (small_cookie, large_cookie) = (prepare(small).await?, prepare(large).await?);
    for (work, path, mark) in
        [("The dashboard's overview", "/admin", "<svg"), ("Its list of users", "/admin/users", "Next page")]
    {
        let load = async |instance: &Instance, cookie: &str| -> Result<Load> {
            instance
                .load(1, at_random([Call::get(path, None).with_header("Cookie", cookie).holding(mark, 1)]))
                .await
        };
        let [on_large, on_small] =
            compare([load(large, &large_cookie).await?, load(small, &small_cookie).await?]).await?;
        table.time(work, &on_large, ("A tenth of the users and data", &on_small), 1.5);
    }

    let hidden = Signer::master(SecretKey::generate());
    let turn = std::time::Duration::from_secs(3);
    let mut load = large.reading_posts(Listing::Parent, 10).await?.warmed().await?;
    let plain = load.run(turn).await?;
    large.command(&["users", "hide", hidden.ccid().as_str()])?;
    let with_hidden = load.run(turn).await?;
    large.command(&["users", "unhide", hidden.ccid().as_str()])?;
    table.time("A page of 10 while some user is hidden", &with_hidden, ("While nobody is", &plain), 1.5);
    Ok(())
}

/// Signs further users up, and gives an operator's cookie. Their keys are fixed, so a later run adds none.
async fn prepare(instance: &Instance) -> Result<String> {
    let (owners, mut connection) =
        (instance.data.owners.len(), Connection::open(instance.server.address).await?);
    for number in owners..owners * USERS_PER_OWNER {
        let key: SecretKey = format!("{:032x}{number:032x}", 3).parse()?;
        let entity = json!(Signer::master(key).sign(&Draft::entity(DOMAIN), now())).to_string();
        connection.send(&Call::post("/api/v2/register", "application/json", entity.as_bytes())).await?;
    }
    let link = instance.command(&["admin-link"])?;
    let form = link.split_once('?').context("no link")?.1.to_owned();
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(reqwest::redirect::Policy::none())
        .build()?;
    let reply =
        client.post(format!("http://{}/admin/sign-in", instance.server.address)).body(form).send().await?;
    let cookie = reply.headers().get("set-cookie").context("not signed in")?.to_str()?;
    Ok(cookie.split(';').next().unwrap_or_default().into())
}

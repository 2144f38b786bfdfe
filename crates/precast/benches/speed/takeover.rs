//! The row about a takeover's memory.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    process::Command,
    time::Duration,
};

use anyhow::{Result, ensure};
use precast_protocol::{Draft, Key, SecretKey, SignedDocument, Signer, Time};
use serde_json::json;

use crate::{server::Server, table::Table};

pub(crate) async fn memory(table: &mut Table) -> Result<()> {
    let (small, large) = (peak_mib(30_000).await?, peak_mib(120_000).await?);
    table.amount("Anonymous memory of a takeover of 30,000 posts, each after its row", (small, " MiB"), 50.0);
    table.amount("The same with four times the posts", (large / small, "× that"), 1.25);
    Ok(())
}

/// Each post also has a row for a post on another server, and a delete of nothing. All three kinds have to be remembered.
async fn peak_mib(posts: u64) -> Result<f64> {
    let (folder, user) = (tempfile::tempdir_in("/var/tmp")?, Signer::master(SecretKey::generate()));
    let (root, path) = (format!("cckv://{}", user.ccid()), |name: &str| folder.path().join(name));
    fs::write(
        path("config"),
        format!("concrnt:\n  fqdn: old.test\n  privatekey: '{}'", SecretKey::generate().to_hex()),
    )?;
    fs::write(path("metas"), json!({"ccid": user.ccid().as_str()}).to_string())?;
    let (mut commits, home) =
        (BufWriter::new(File::create(path("commits"))?), format!("{root}/home").parse::<Key>()?);
    let start: Time = "2025-01-01T00:00:00Z".parse()?;
    writeln!(commits, "{}", json!(user.sign(&Draft::entity("old.test"), start)))?;
    for number in 0..posts {
        let (post, time) = (format!("{root}/posts/{number}"), start + Duration::from_secs(number));
        for href in [&post, &format!("cckv://far.test/posts/{number}")] {
            writeln!(
                commits,
                "{}",
                json!(SignedDocument::generated_reference(
                    &home.reference_key(href)?,
                    href,
                    user.ccid(),
                    time
                ))
            )?;
        }
        for draft in [
            Draft::record(&post, "x".repeat(140)).distribute(home.as_str()),
            Draft::delete(format!("{post}-draft")),
        ] {
            writeln!(commits, "{}", json!(user.sign(&draft, time)))?;
        }
    }
    commits.flush()?;

    let mut command = Command::new(env!("CARGO_BIN_EXE_precast"));
    command
        .current_dir(&folder)
        .args(["takeover", "config", "commits", "metas"])
        .stderr(File::create(path("notes"))?);
    let (process, mut peak) = (Server::listening_at(command.spawn()?, ([0; 4], 0).into()), 0.0_f64);
    // A process that has ended has no such figure.
    while let Ok(mib) = process.anonymous_mib() {
        peak = peak.max(mib);
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    let notes = fs::read_to_string(path("notes"))?;
    ensure!(notes.contains(&format!("{} commits taken", 3 * posts + 1)), "{notes}");
    Ok(peak)
}

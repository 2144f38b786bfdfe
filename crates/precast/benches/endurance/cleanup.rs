//! Closing a large account and deleting a much-liked post, beside a client that keeps committing.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use precast_protocol::{Claims, Draft, Time};

use crate::{
    http::{Call, Connection},
    site::{Site, User, percentile_ms},
};

const TIMELINES: [&str; 3] = ["cckv://localhost/cats", "cckv://localhost/dogs", "cckv://localhost/birds"];

pub(crate) async fn run(sizes: &[usize]) -> Result<()> {
    println!(
        "| Removal | Response, ms | All steps, s | Another client's commits: p50 / longest, ms | Added memory, MiB |"
    );
    println!("|---|---|---|---|---|");
    for &size in sizes {
        let (mut site, author) = site_with_user().await?;
        let post = |number| {
            TIMELINES
                .into_iter()
                .fold(Draft::record(author.key(&format!("posts/{number}")), "post"), Draft::distribute)
        };
        site.commit_all((0..size).map(|number| author.commit(&post(number)))).await?;
        let expiry = Time::from(SystemTime::now()) + Duration::from_hours(1);
        let token = author.0.token(&Claims::new(author.0.ccid().as_str(), Claims::USER, "localhost", expiry));
        let figures = measure(&mut site, &Call::delete("/api/v2/register", &token)).await?;
        println!("| An account with {size} posts in 3 timelines | {figures} |");
    }
    for &size in sizes {
        let (mut site, author) = site_with_user().await?;
        let post = author.key("post");
        let like = |number| Draft::association(&post, "like", number).distribute(TIMELINES[0]);
        let drafts = [Draft::record(&post, "post")].into_iter().chain((0..size).map(like));
        site.commit_all(drafts.map(|draft| author.commit(&draft))).await?;
        let figures = measure(&mut site, &author.commit(&Draft::delete(&post))).await?;
        println!("| A post with {size} likes, each in a timeline | {figures} |");
    }
    Ok(())
}

async fn site_with_user() -> Result<(Site, User)> {
    let site = Site::start("")?;
    let user = site.register().await?;
    Ok((site, user))
}

/// Sends the request that removes, and gives the figures of its row.
async fn measure(site: &mut Site, removal: &Call) -> Result<String> {
    let admin = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    // A new process, so that the memory of loading does not hide that of removing.
    site.restart_with(&format!("--admin-listen {admin} --no-rate-limit"))?;
    let (other, mut others, mut admin) =
        (site.register().await?, site.connect().await?, Connection::open(admin).await?);
    let (idle_mib, began, mut waits) = (site.server.anonymous_mib()?, Instant::now(), Vec::new());

    let removing = async {
        site.connect().await?.send(removal).await?;
        let answered = began.elapsed();
        let shown = site.list(&format!("{}/", TIMELINES[0])).await?;
        ensure!(shown.is_empty(), "{} rows still show", shown.len());
        let metrics = Call::get("/metrics", None);
        while !String::from_utf8_lossy(&admin.send(&metrics).await?).contains("\nprecast_jobs_backlog 0\n") {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(answered)
    };
    let committing = async {
        loop {
            let (commit, sent) =
                (other.commit(&Draft::record(other.key(&waits.len().to_string()), "post")), Instant::now());
            others.send(&commit).await?;
            waits.push(sent.elapsed());
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let both = async {
        tokio::select! { outcome = removing => outcome, failure = committing => failure }
    };
    let (answered, peak_mib) = site.server.peak_mib(both).await?;
    let finished = began.elapsed();
    site.check()?;
    Ok(format!(
        "{} | {:.1} | {:.0} / {:.0} | {:.0}",
        answered.as_millis(),
        finished.as_secs_f64(),
        percentile_ms(&mut waits, 50),
        percentile_ms(&mut waits, 100),
        peak_mib - idle_mib
    ))
}

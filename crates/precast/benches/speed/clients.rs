//! The rows about requests as real clients send them: with tokens and compression. They measure the server's CPU time.

use std::{rc::Rc, time::Duration};

use anyhow::Result;

use crate::{
    baseline::Listing,
    calls::{Calls, at_random},
    data::{Data, POSTS_PER_OWNER, User},
    home_view,
    http::Call,
    instance::Instance,
    load::{CLIENTS, Load, Sample, compare},
    reads::{posts, row_at},
    stage::{OTHER, Stage},
    table::{Table, Target, rounded},
};

pub(crate) const USERS: usize = 100;
const POPULAR_OWNERS: usize = 100;
const MAX_GROWTH: f64 = 1.1;

#[derive(Clone, Copy)]
enum Workload {
    HomeView,
    RepeatedPages(usize),
    NewPages { is_compressed: bool },
    NewTimelinePages,
    NewPagesWithGzip,
}

/// Each with how many times less CPU it is to take than the first release.
const WORKLOADS: [(&str, Workload, f64); 7] = [
    ("The app's home view", Workload::HomeView, 1.5),
    ("`parent` pages of 10 posts, of 100 owners, asked again and again", Workload::RepeatedPages(10), 3.0),
    ("The same with 100 posts", Workload::RepeatedPages(100), 4.0),
    ("Pages of 10 whose URL never repeats", Workload::NewPages { is_compressed: true }, 2.0),
    ("Timeline pages of 100 with their targets, whose URL never repeats", Workload::NewTimelinePages, 2.0),
    ("Pages of 10 whose URL never repeats, uncompressed", Workload::NewPages { is_compressed: false }, 1.4),
    ("The same for a client that takes only gzip", Workload::NewPagesWithGzip, 1.0),
];

pub(crate) async fn cpu(Stage { large, other, .. }: &Stage, table: &mut Table) -> Result<()> {
    let micros = |sample: &Sample| format!("{} µs of CPU", rounded(sample.cpu_micros()));
    let bytes = |sample: &Sample| format!("{:.0} bytes", sample.mean_body_bytes());
    for (work, workload, least) in WORKLOADS {
        let load = workload.on(large).await?;
        let Some(other) = other else {
            let [ours] = compare([load]).await?;
            table.figures(
                work,
                [bytes(&ours), String::new()],
                "",
                (ours.cpu_micros(), " µs of CPU"),
                Target::None,
            );
            continue;
        };
        let [ours, theirs] = compare([load, workload.on(&other.large).await?]).await?;
        let saving = (theirs.cpu_micros() / ours.cpu_micros(), "× less CPU");
        table.figures(work, [micros(&ours), micros(&theirs)], OTHER, saving, Target::AtLeast(least));
        let growth = (ours.mean_body_bytes() / theirs.mean_body_bytes(), "× the size");
        table.figures(
            "Their bodies",
            [bytes(&ours), bytes(&theirs)],
            OTHER,
            growth,
            Target::AtMost(MAX_GROWTH),
        );
    }
    Ok(())
}

impl Workload {
    async fn on(self, instance: &Instance) -> Result<Load> {
        let data = &instance.data;
        let calls = match self {
            Self::HomeView => home_view::calls(instance).await?,
            Self::RepeatedPages(limit) => repeated_pages(data, limit),
            Self::NewPages { is_compressed } => new_pages(data, is_compressed),
            Self::NewPagesWithGzip => {
                let pages = new_pages(data, false);
                Rc::new(move || Some(Call::clone(&*pages()?).with_header("Accept-Encoding", "gzip").into()))
            }
            Self::NewTimelinePages => new_timeline_pages(data),
        };
        instance.warm_up()?;
        instance.reading_with(CLIENTS, calls).await?.warmed_for(Duration::from_secs(5)).await
    }
}

pub(crate) fn tokens(data: &Data) -> Vec<String> {
    data.owners.iter().take(USERS).map(User::token).collect()
}

pub(crate) fn repeated_pages(data: &Data, limit: usize) -> Calls {
    let tokens = tokens(data);
    let of_owner = |owner| {
        tokens.iter().map(move |token| posts(owner, Listing::Parent, limit, Some(token)).compressed())
    };
    at_random(data.open_owners().take(POPULAR_OWNERS).flat_map(of_owner))
}

/// Each is of any owner, and starts at any moment.
pub(crate) fn new_pages(data: &Data, is_compressed: bool) -> Calls {
    let (data, tokens) = (data.clone(), tokens(data));
    let directories = Vec::from_iter(data.open_owners().map(User::posts));
    Rc::new(move || {
        let call = page_until_any_moment(&data, fastrand::choice(&directories)?, 10, &tokens);
        Some(if is_compressed { call.compressed() } else { call }.into())
    })
}

fn new_timeline_pages(data: &Data) -> Calls {
    let (data, tokens) = (data.clone(), tokens(data));
    // A tenth of the targets are locked.
    let page =
        move || page_until_any_moment(&data, &data.timeline(), 100, &tokens).holding("\"references\":", 50);
    Rc::new(move || Some(page().compressed().into()))
}

fn page_until_any_moment(data: &Data, parent: &str, limit: usize, tokens: &[String]) -> Call {
    // Early enough pages would not be full.
    let first = data.post_count() / POSTS_PER_OWNER * 60;
    let until = data.post_time(fastrand::usize(first..data.post_count()))
        + Duration::from_nanos(fastrand::u64(..99_000_000));
    let target = format!("/api/v2/query?parent={parent}&limit={limit}&until={until}");
    Call::get(&target, fastrand::choice(tokens).map(String::as_str)).listing(&row_at(parent), limit)
}

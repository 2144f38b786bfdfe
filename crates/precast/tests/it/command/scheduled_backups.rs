use std::{fs, path::Path};

use super::client::Session;
use crate::harness::{cluster::Cluster, *};

fn names_in(folder: &Path) -> Vec<String> {
    let mut names = Vec::from_iter(
        folder
            .read_dir()
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap()),
    );
    names.retain(|name| name.starts_with("precast-2"));
    names.sort();
    names
}

async fn metric(process: &Process, name: &str) -> u64 {
    let text =
        http().get(format!("{}/metrics", process.admin_url)).send().await.unwrap().text().await.unwrap();
    text.lines().find_map(|line| line.strip_prefix(&format!("precast_{name} "))).unwrap().parse().unwrap()
}

/// Returns after two more good backups, so that the second has begun after this call.
async fn two_more_backups(process: &Process) {
    for _ in 0..2 {
        let last = metric(process, "backup_success_timestamp_seconds").await;
        eventually(async || metric(process, "backup_success_timestamp_seconds").await > last).await;
    }
}

#[tokio::test]
async fn backups_are_rotated_and_a_damaged_one_shows_and_rotates_nothing_out() {
    let mut session =
        Session::with("--backup-to saved --backup-every 1s --backup-keep 2 --admin-listen 127.0.0.1:0");
    let (folder, saved) = (session.folder.path().to_owned(), session.folder.path().join("saved"));
    fs::create_dir_all(saved.join("precast-monday")).unwrap();
    fs::write(folder.join("a.txt"), "my upload").unwrap();
    let file = json_lines(&mut session.run("upload a.txt")).remove(0);
    two_more_backups(&session.process).await;
    two_more_backups(&session.process).await;

    let stored = folder
        .join("precast-data/files")
        .join(&session.root["cckv://".len()..])
        .join(file["id"].as_str().unwrap());
    fs::write(stored, "my upl0ad").unwrap();
    eventually(async || metric(&session.process, "backup_failing").await == 1).await;
    session.process.kill();
    let kept = names_in(&saved);
    assert!(
        kept.len() == 2 && ["precast-monday", "precast-damaged"].iter().all(|name| saved.join(name).is_dir()),
        "{kept:?}"
    );
    says(&mut precast(&folder, &format!("restore saved/{} --data again", kept[1])), "Copied 1 files");

    for (flags, cause) in
        [("--backup-keep 3", "need backup-to"), ("--backup-to a --files a", "another place")]
    {
        refuses_to_serve(&folder, flags, cause);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
async fn one_of_two_replicas_backs_up_into_a_bucket_and_that_can_be_restored() {
    let (s3, (folder, cluster)) = (S3::start(), Cluster::throw_away().unwrap());
    let serve = |every: &str| {
        let flags = format!(
            "--database {} --backup-to s3://community/backups --backup-every {every} --backup-keep 1",
            cluster.url("postgres")
        );
        let mut command = precast(
            folder.path(),
            &format!("serve --offline --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0 {flags}"),
        );
        Process::start(s3.reached_by(&mut command))
    };
    let mut replicas = [serve("1day"), serve("1day")];
    eventually(async || metric(&replicas[1], "backup_success_timestamp_seconds").await > 0).await;
    let first = s3.keys();
    assert_eq!(first.len(), 4, "{first:?}");

    replicas[0].kill();
    replicas[0] = serve("2s");
    eventually(async || s3.keys().len() == 4 && s3.keys() != first).await;
    replicas[0].kill();
    let newest =
        s3.keys().into_iter().rfind(|key| key.ends_with("backup.json")).unwrap().replace("/backup.json", "");
    succeeds(
        s3.reached_by(&mut precast(folder.path(), &format!("restore s3://community/{newest} --data again"))),
    );
    fails(
        s3.reached_by(&mut precast(folder.path(), "restore s3://community/nothing --data other")),
        "no whole backup",
    );
}

#[tokio::test]
async fn a_new_or_emptied_place_gets_a_backup_at_the_start() {
    let folder = tempfile::tempdir().unwrap();
    for place in ["old", "new", "new"] {
        let saved = folder.path().join(place);
        let _ = fs::remove_dir_all(&saved);
        let flags = format!("--listen 127.0.0.1:0 --admin-listen 127.0.0.1:0 --backup-to {place}");
        let process = Process::start(&mut precast(folder.path(), &format!("serve --offline {flags}")));
        eventually(async || {
            names_in(&saved).len() == 1 && metric(&process, "backup_success_timestamp_seconds").await > 0
        })
        .await;
    }
}

//! A server never starts on a data folder that is not what it seems, and its store grows as it has to.

use std::{fs, path::Path, process::Command};

use precast_client::{Client, Query, Request};
use precast_protocol::{Draft, SecretKey, Signer};
use precast_store::{Effect, Lmdb, Store, TableId};

use crate::harness::*;

#[test]
fn a_key_without_its_data_starts_only_with_a_flag_and_a_first_start_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, data) = (folder.path(), folder.path().join("precast-data"));
    assert!(Process::serve(folder, "").log.contains("made a new server key"));
    assert!(!Process::serve(folder, "").log.contains("new server key"));
    let key = fs::read(data.join("server.key")).unwrap();

    fs::remove_file(data.join("data.mdb")).unwrap();
    refuses_to_serve(folder, "", "no data.mdb");
    assert!(!data.join("data.mdb").exists());
    drop(Lmdb::open(&data).unwrap());
    refuses_to_serve(folder, "", "an empty store");

    drop(Process::serve(folder, "--start-empty"));
    drop(Process::serve(folder, ""));
    assert_eq!(fs::read(data.join("server.key")).unwrap(), key);
}

#[test]
fn a_store_that_was_cut_short_is_named_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, path) = (folder.path(), folder.path().join("precast-data/data.mdb"));
    drop(Process::serve(folder, ""));
    let whole = fs::read(&path).unwrap();
    // The last pages may be free ones, whose loss does no harm.
    for length in [whole.len() / 2, 8192, 100, 0] {
        fs::write(&path, &whole[..length]).unwrap();
        refuses_to_serve(folder, "--start-empty", "data.mdb has been cut short");
        for command in ["check", "users", "backup copy"] {
            fails(&mut precast(folder, command), "data.mdb has been cut short");
        }
        assert_eq!(fs::read(&path).unwrap(), whole[..length]);
        assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
    }
}

#[test]
fn a_second_server_is_refused_and_the_operators_commands_are_not() {
    let folder = tempfile::tempdir().unwrap();
    let first = Process::serve(folder.path(), "");
    std::os::unix::fs::symlink("precast-data", folder.path().join("alias")).unwrap();
    for flags in ["", "--data alias"] {
        refuses_to_serve(folder.path(), flags, "another server is running");
    }
    for command in ["invite", "check --rebuild", "backup copy"] {
        succeeds(&mut precast(folder.path(), command));
    }
    drop(first);
    Process::serve(folder.path(), "");
}

/// The binary with the address space of a small board.
fn limited(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args([
        "-c",
        &format!(r#"ulimit -v 8000000 && exec "$0" {arguments}"#),
        env!("CARGO_BIN_EXE_precast"),
    ]);
    command.env_clear().current_dir(folder);
    command
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn the_store_grows_within_a_small_address_space_also_when_another_process_has_grown_it() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, data) = (folder.path(), folder.path().join("precast-data"));
    let process =
        Process::start(&mut limited(folder, "serve --offline --listen 127.0.0.1:0 --registration open"));
    let signer = Signer::master(SecretKey::generate());
    let parent = format!("cckv://{}/posts", signer.ccid());
    let alice = Client::builder(&process.url).signer(signer).retries(0).build().unwrap();
    alice.register(None, None).await.unwrap();

    let mut commits = Vec::new();
    for number in 0..600 {
        let post = Draft::record(format!("{parent}/{number}"), "x".repeat(30_000));
        commits.push(Request::commit(&alice.sign(&post).await.unwrap()));
    }
    let newest = async || alice.send(Request::page(Query::parent(&parent).limit(1))).await.unwrap();
    let keep_reading = async {
        loop {
            newest().await;
        }
    };
    let answers =
        tokio::select! { answers = alice.run_all(commits) => answers, never = keep_reading => never };
    assert!(answers.into_iter().all(|answer| answer.unwrap().ccfs.is_some()));
    assert!(data.join("data.mdb").metadata().unwrap().len() > 16 << 20);

    let store = Lmdb::open(&data).unwrap();
    for (name, is_read_first) in [("a", true), ("b", false)] {
        let megabytes = data.join("data.mdb").metadata().unwrap().len() >> 20;
        store.grow(megabytes << 22).await.unwrap();
        let text = Some("x".repeat((megabytes as usize + 20) << 20));
        let mut transaction = store.begin().await.unwrap();
        let note = Effect::SetRow { table: TableId::SETTINGS, key: name.into(), value: text };
        transaction.apply(&[note], precast_protocol::Time::MIN).await.unwrap();
        transaction.commit().await.unwrap();
        if is_read_first {
            assert_eq!(newest().await.items.len(), 1);
        }
        let body = alice.sign(&record(&format!("{parent}/{name}"))).await.unwrap();
        alice.as_guest().send(Request::commit(&body)).await.unwrap();
    }
    succeeds(&mut limited(folder, "invite"));
}

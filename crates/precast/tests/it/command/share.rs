//! `precast share`.

use serde_json::{Value, json};

use super::client::Session;
use crate::harness::*;

fn readers(session: &Session, arguments: &str) -> Vec<String> {
    let printed = json_lines(&mut session.run(&format!("share {arguments}"))).remove(0);
    assert_eq!(printed["readers"], printed["readersBelow"]);
    let readers: Vec<String> = serde_json::from_value(printed["readers"].clone()).unwrap();
    readers.into_iter().filter(|reader| !session.root.ends_with(reader)).collect()
}

#[test]
fn it_governs_a_key_and_all_below_it_and_prints_who_may_read() {
    let session = Session::start();
    let [bob, carol] = ["bob", "carol"].map(|name| session.join(name));
    session.quietly(&["put diary/a/1 secret"]);
    let who_reads = || {
        let [record, below] = ["diary", "diary/a/1"]
            .map(|path| ["", "bob", "carol"].map(|name| session.is_readable_by(name, path)));
        assert_eq!(record, below);
        record
    };
    assert_eq!(readers(&session, "diary"), ["everyone"]);
    fails(&mut session.run(&format!("share diary --without {bob}")), "no list of readers");

    assert_eq!(readers(&session, "diary --nobody"), [""; 0]);
    assert_eq!(who_reads(), [false, false, false]);
    assert_eq!(readers(&session, &format!("diary/ --with cckv://{}", bob.to_uppercase())), [&bob[..]]);
    assert_eq!(readers(&session, &format!("diary --with {carol}")).len(), 2);
    assert_eq!(who_reads(), [false, true, true]);
    assert_eq!(readers(&session, &format!("diary --without {bob}")), [&carol[..]]);
    assert_eq!(who_reads(), [false, false, true]);
    assert_eq!(readers(&session, "diary/a/1"), [&carol[..]]);
    says(&mut session.run(&format!("share diary --without {bob}")), "was not among");
    fails(&mut session.as_user("bob", &format!("share {}/diary", session.root)), "cannot tell");

    // The outer policy wins, so neither of these could work.
    for flags in ["--everyone".into(), format!("--with {bob}")] {
        fails(
            &mut session.run(&format!("share diary/a {flags}")),
            &format!("policy of {}/diary decides", session.root),
        );
    }
    assert_eq!(readers(&session, "diary --everyone"), ["everyone"]);
    assert_eq!(who_reads(), [true, true, true]);
    says(&mut session.run("share dairy"), "holds nothing");
    fails(&mut session.run("share diary --with con1typo"), "--with");
}

#[test]
fn it_changes_nothing_of_a_record_but_its_readers() {
    let session = Session::start();
    let bob = session.join("bob");
    let both =
        json!({"entries": [private()["entries"][0], published("t/write-public", json!({}))["entries"][0]]});
    session.quietly(&[
        "put home x",
        &format!("put box [18446744073709551615] --schema s --retain --distributes home --policy {both}"),
    ]);
    let document = || -> Value {
        serde_json::from_str(json_lines(&mut session.run("get box"))[0]["document"].as_str().unwrap())
            .unwrap()
    };
    let before = document();
    let printed = json_lines(&mut session.run("share box")).remove(0);
    assert_eq!(
        (&printed["readers"], &printed["readersBelow"]),
        (&json!([session.root[7..]]), &json!(["everyone"]))
    );

    for flags in [format!("--with {bob}"), "--everyone".into()] {
        succeeds(&mut session.run(&format!("share box {flags}")));
        assert!(session.is_readable_by("bob", "box"));
        succeeds(&mut session.as_user("bob", &format!("put {}/box/1 hello", session.root)));
        let mut after = document();
        (after["policy"], after["createdAt"]) = (before["policy"].clone(), before["createdAt"].clone());
        assert_eq!(after, before);
    }
    fails(&mut session.run("share box/1 --nobody"), "sign it as yours");
}

#[test]
fn the_author_of_a_community_stays_among_its_readers() {
    let session = Session::start();
    succeeds(&mut session.run("share cckv://localhost/club --nobody"));
    succeeds(&mut session.run("get cckv://localhost/club"));
    fails(&mut session.guest("get cckv://localhost/club"), "403");
}

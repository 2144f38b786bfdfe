use precast_protocol::{Document, Key, Proof, SignedDocument, Time, parse_strict_json};
use serde_json::{Value, json};

const ALICE: &str = "con1fylaehrqmcss36ntklnr3fr8nsw4s0gtqek2se";

fn record_with(member: &str, value: Value) -> String {
    let mut document = json!({
        "kind": "record", "key": format!("cckv://{ALICE}/a"), "value": null,
        "author": ALICE, "createdAt": "2026-01-02T03:04:05.678Z",
    });
    document[member] = value;
    document.to_string()
}

#[track_caller]
fn refused(member: &str, value: impl Into<Value>, expected: &str) {
    let error = record_with(member, value.into()).parse::<Document>().unwrap_err().to_string();
    assert!(error.contains(expected), "{error}");
}

#[test]
fn a_malformed_member_is_named() {
    refused("kind", "poem", "kind: \"poem\"");
    refused("kind", "delete", "key: a document of kind delete has none");
    refused("key", "", "key: missing");
    refused("key", format!("cckv://{ALICE}"), "cckv://<owner>/<key>");
    refused("key", format!("cckv://{ALICE}/a//b"), "empty segment");
    refused("key", format!("cckv://{ALICE}/a/"), "empty segment");
    refused("key", format!("cckv://{ALICE}/a*b"), "may not contain *");
    refused("key", format!("cckv://{ALICE}@example.org/a"), "hint");
    refused("key", format!("cckv://{ALICE}@{ALICE}/a"), "hint");
    refused("key", "cckv://@example.org/a", "alias");
    refused("key", "cckv://Example.org/a", "lower case");
    refused("key", format!("cckv://{}/a", ALICE.to_uppercase()), "lower case");
    refused("author", ALICE.to_uppercase(), "lower case");
    refused("author", ALICE.replace("se", "sa"), "author: ");
    refused("author", "ccs1gsqrwwglx7mgq96w22uxx9g7flj2t8uk533dqs", "not a CCID");
    refused("createdAt", "2026-01-02", "RFC 3339");
    refused("createdAt", "1969-12-31T23:59:59Z", "1970 to 2261");
    refused("createdAt", "2262-01-01T00:00:00Z", "1970 to 2261");
    refused("createdAt", 5, "createdAt: must be a string");
    refused("onUpdate", "keep", "onUpdate");
    refused("schema", "s".repeat(1025), "schema: 1025 bytes");
    refused("associationVariant", "v".repeat(513), "associationVariant: 513 bytes");
    refused("distributes", "cckv://example.org/a", "distributes: must be an array");
    refused("distributes", json!(["cckv://example.org"]), "distributes: ");
    refused("distributes", vec!["cckv://a/b"; 1025], "the most is 1024");
    refused("Key", "cckv://example.org/a", "must be spelled \"key\"");
    refused("value", "x".repeat(32_768), "the most is 32768");
}

#[test]
fn limits_are_inclusive() {
    let key = |path: String| format!("cckv://{ALICE}/{path}").parse::<Key>();
    assert!(key("é".repeat(512)).is_ok());
    assert!(key("é".repeat(512) + "a").is_err());
    assert!(key(["a"; 64].join("/")).is_ok());
    assert!(key(["a"; 65].join("/")).is_err());

    let room = 32_768 - record_with("value", "".into()).len();
    assert!(record_with("value", "x".repeat(room).into()).parse::<Document>().is_ok());
    assert!(parse_strict_json(&("[".repeat(64) + &"]".repeat(64))).is_ok());
    assert!(parse_strict_json(&("[".repeat(65) + &"]".repeat(65))).is_err());
}

#[test]
fn destinations_count_once_however_they_end() {
    let text = record_with("distributes", json!(["cckv://a.test/t", "cckv://a.test/t/", "cckv://a.test/u"]));
    let destinations = text.parse::<Document>().unwrap().distributes;
    assert_eq!(
        destinations.iter().map(Key::as_str).collect::<Vec<_>>(),
        ["cckv://a.test/t", "cckv://a.test/u"]
    );
}

#[test]
fn a_repeated_member_is_refused_at_any_depth_and_in_any_spelling() {
    for text in [r#"{"a":1,"a":1}"#, r#"[{"x":{"a":1,"\u0061":2}}]"#] {
        assert!(parse_strict_json(text).unwrap_err().to_string().contains("\"a\" is repeated"));
    }
}

#[test]
fn only_lone_surrogates_are_replaced() {
    let parsed = parse_strict_json(r#"["\ud83c", "\ud83c\udf0f", "\\ud83c", "\udf0f\ud83c\ud83c\udf0f"]"#);
    assert_eq!(parsed.unwrap(), json!(["\u{fffd}", "🌏", "\\ud83c", "\u{fffd}\u{fffd}🌏"]));
}

#[test]
fn times_keep_nanoseconds_and_bounds_clamp() {
    let clean = |text: &str| text.parse::<Time>().unwrap().to_string();
    assert_eq!(clean("2026-08-01t21:00:00.123456789123+09:00"), "2026-08-01T12:00:00.123456789Z");
    assert_eq!(clean("2026-08-01T12:00:00.000z"), "2026-08-01T12:00:00Z");
    assert_eq!(Time::parse_bound("0001-01-01T00:00:00Z"), Ok(Time::MIN));
    assert_eq!(Time::parse_bound("9999-12-31T23:59:59-23:59"), Ok(Time::MAX));
}

#[test]
fn acked_has_the_bytes_that_go_writes() {
    let derive = |members: &str| {
        let text = format!(
            r#"{{"kind":"unack","author":"{ALICE}","unknown":1,"schema":"S","associate":"cckv://{ALICE}",{members}}}"#
        );
        let ack = SignedDocument::new(text, Proof::Direct { signature: String::new() });
        let acked = ack.derive_acked().unwrap();
        assert_eq!(acked.original_ack(), Ok(ack));
        acked.document.replace(ALICE, "A")
    };
    assert_eq!(
        derive(r#""value":{},"createdAt":"2026-01-02T03:04:05.120Z","policy":null"#),
        r#"{"kind":"unacked","key":"","value":{},"author":"A","schema":"S","createdAt":"2026-01-02T03:04:05.12Z","associate":"cckv://A"}"#
    );
    assert_eq!(
        derive(
            r#""distributes":["cckv://a/b&c/"],"onUpdate":"retain","createdAt":"2026-01-02T03:04:00.000+09:00",
                  "value":{"é":"<\u2028\n\u0001\/","B":[1.0,-0,1e2,0.000001,1e-7,1e20,1e21,9007199254740993],"a":{"z":null,"y":true}}"#
        ),
        r#"{"kind":"unacked","key":"","value":{"B":[1,-0,100,0.000001,1e-7,100000000000000000000,1e+21,9007199254740992],"a":{"y":true,"z":null},"é":"\u003c\u2028\n\u0001/"},"author":"A","schema":"S","createdAt":"2026-01-02T03:04:00+09:00","onUpdate":"retain","distributes":["cckv://a/b\u0026c/"],"associate":"cckv://A"}"#
    );
    assert!(
        derive(r#""value":null,"createdAt":"2026-01-02T03:04:10-00:00""#)
            .contains(r#""createdAt":"2026-01-02T03:04:10Z""#)
    );
}

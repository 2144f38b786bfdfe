use precast_protocol::{
    Cdid, Key, Language, Phrase, Resource, SecretKey, SignedDocument, Signer, Time, Token, Uri,
};
use serde_json::Value;

fn vectors(name: &str) -> Vec<Value> {
    let all: Value = serde_json::from_str(include_str!("../fixtures/client-vectors.json")).unwrap();
    all[name].as_array().cloned().unwrap_or_else(|| vec![all[name].clone()])
}

fn text<'a>(vector: &'a Value, name: &str) -> &'a str {
    vector[name].as_str().unwrap_or_else(|| panic!("no {name} in {vector}"))
}

fn secret(vector: &Value) -> SecretKey {
    text(vector, "privateKey").parse().unwrap()
}

fn signer(id: &str) -> Signer {
    if let Some(identity) = vectors("identities").iter().find(|identity| identity["ccid"] == id) {
        return Signer::master(secret(identity));
    }
    let subkey = vectors("subkeys").into_iter().find(|subkey| subkey["ckid"] == id).unwrap();
    Signer::subkey(secret(&subkey), text(&subkey, "uri").parse().unwrap()).unwrap()
}

#[test]
fn identifiers() {
    for identity in vectors("identities") {
        assert_eq!(secret(&identity).address().ccid().as_str(), identity["ccid"]);
        assert_eq!(secret(&identity).to_hex(), identity["privateKey"]);
    }
    for subkey in vectors("subkeys") {
        assert_eq!(secret(&subkey).address().ckid(), subkey["ckid"]);
    }
    let server = &vectors("server")[0];
    assert_eq!(secret(server).address().csid(), server["csid"]);
}

#[test]
fn phrases_in_either_language_give_the_official_clients_key_however_they_are_typed() {
    for identity in vectors("identities") {
        let (english, japanese) = (text(&identity, "mnemonicEn"), text(&identity, "mnemonicJa"));
        let shouted = format!(" {}\r\n", english.to_uppercase().replace(' ', "\n  "));
        for typed in [english, japanese, &shouted, &japanese.replace(' ', "\u{3000}")] {
            assert_eq!(typed.parse::<Phrase>().unwrap().secret_key().to_hex(), identity["privateKey"]);
        }
        assert_eq!(japanese.parse::<Phrase>().unwrap().words(Language::English), english);
    }
    let made = Phrase::generate();
    let typed: Phrase = made.words(Language::Japanese).parse().unwrap();
    assert_eq!(typed.secret_key().address(), made.secret_key().address());

    let english = made.words(Language::English);
    for (typed, cause) in [
        (english.replacen(' ', "x ", 1), "word 1 "),
        (english + " zoo", "has 13"),
        (["zoo"; 12].join(" "), "checksum"),
    ] {
        assert!(typed.parse::<Phrase>().unwrap_err().to_string().contains(cause), "{cause}");
    }
}

#[test]
fn documents_hash_sign_and_recover_as_in_the_official_client() {
    for vector in vectors("documents") {
        let signed: SignedDocument = serde_json::from_value(vector.clone()).unwrap();
        let document = signed.parse().unwrap_or_else(|error| panic!("{}: {error}", vector["name"]));
        assert_eq!(document.cdid.to_string(), vector["cdid"]);
        assert_eq!(document.created_at.unix_millis(), vector["unixMillis"]);
        assert_eq!(document.kind.to_string(), vector["kind"]);
        assert_eq!(signed.signer().unwrap(), text(&vector, "signer").parse().unwrap());
        assert_eq!(signer(text(&vector, "signer")).sign_text(signed.document.clone()), signed);
    }
}

#[test]
fn cdids() {
    for vector in vectors("timeCdids") {
        let nanos = vector["unixMillis"].as_i64().unwrap().checked_mul(1_000_000);
        // One vector has the largest time that six bytes hold, far past any valid `createdAt`.
        let Some(nanos) = nanos else { continue };
        assert_eq!(
            Cdid::of(text(&vector, "input"), Time::from_unix_nanos(nanos)).to_string(),
            vector["cdid"]
        );
    }
    for vector in vectors("hashCdids") {
        assert_eq!(Cdid::hash_based(text(&vector, "input")), vector["cdid"]);
    }
    for vector in vectors("cdidParse") {
        let parsed = text(&vector, "input").parse::<Cdid>().ok().map(|cdid| cdid.to_string());
        assert_eq!(parsed.as_deref(), (vector["kind"] == "time").then(|| text(&vector, "input")));
    }
}

#[test]
fn uris_parse_as_in_the_official_client_but_for_its_quirks() {
    for vector in vectors("ccuris") {
        let input = text(&vector, "input");
        let parsed = input.parse::<Uri>();
        let has_scheme = input.starts_with("cckv://") || input.starts_with("ccfs://");
        // The client percent-decodes and cuts at `?` and `#`; CIP-0 §7.2 forbids transforming a key.
        if has_scheme && input.contains(['%', '+', '?', '#']) {
            assert_eq!(input.parse::<Key>().unwrap().as_str(), input);
        } else if has_scheme && vector["ok"] == true {
            let uri = parsed.unwrap();
            assert_eq!(uri.owner.to_string(), vector["owner"]);
            assert_eq!(uri.hint.as_ref().map(|hint| hint.as_str()), vector["hint"].as_str());
            match uri.resource {
                Resource::Record(key) => assert_eq!(key, vector["key"]),
                Resource::Document(cdid) => assert_eq!(cdid.to_string(), vector["cdid"]),
                Resource::Blob(hash) => assert_eq!(hash, vector["cdid"]),
                _ => assert_eq!(vector["key"], ""),
            }
        } else {
            assert!(parsed.is_err(), "{input}");
        }
    }
}

#[test]
fn tokens_round_trip_byte_for_byte() {
    for vector in vectors("tokens") {
        let token: Token = text(&vector, "token").parse().unwrap();
        assert_eq!(token.signer, text(&vector, "signer").parse().unwrap());
        assert_eq!(token.key.as_deref(), vector["header"]["kid"].as_str());
        assert_eq!(serde_json::to_value(&token.claims).unwrap(), vector["claims"]);
        assert_eq!(signer(text(&vector, "signer")).token(&token.claims), vector["token"]);
    }
}

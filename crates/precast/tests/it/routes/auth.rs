//! CIP-2. A private record shows whether a token was believed.

use std::time::Duration;

use precast_protocol::{Claims, SecretKey, Signer};

use crate::harness::*;

#[tokio::test]
async fn a_token_counts_only_if_every_step_passes_and_is_otherwise_a_guests() {
    let server = Server::start().await;
    let [alice, mallory] = server.users().await;
    alice.write(record(&alice.key("secret")).policy(private())).await;
    let (bot, _) = alice.subkey("k").await;
    let (mallorys_bot, _) = mallory.subkey("k").await;
    let token = |signer: &Signer, edit: &dyn Fn(&mut Claims)| {
        let mut claims =
            Claims::new(alice.ccid(), Claims::USER, DOMAIN, server.now() + Duration::from_secs(300));
        edit(&mut claims);
        signer.token(&claims)
    };
    let by_alice = |edit: &dyn Fn(&mut Claims)| token(&alice.signer, edit);
    let second = server.now() - Duration::from_nanos(server.now().unix_nanos() as u64 % 1_000_000_000);
    let impostor = Signer::subkey(SecretKey::generate(), alice.key("k").parse().unwrap()).unwrap();
    let csid = server.node.csid();

    for (name, token, status) in [
        ("master key", by_alice(&|_| {}), 200),
        ("subkey", token(&bot.signer, &|_| {}), 200),
        ("hinted issuer", token(&bot.signer, &|it| it.issuer = format!("{}@{DOMAIN}", alice.root())), 200),
        ("CSID as audience", by_alice(&|it| it.audience = csid.into()), 200),
        ("no expiry", by_alice(&|it| it.expires_at = None), 200),
        ("within the leeway", by_alice(&|it| it.expires_at = Some(second - Duration::from_secs(59))), 200),
        ("expired", by_alice(&|it| it.expires_at = Some(second - Duration::from_secs(61))), 403),
        ("other audience", by_alice(&|it| it.audience = "other.test".into()), 403),
        ("other subject", by_alice(&|it| it.subject = "invite".into()), 403),
        ("issuer in capitals", by_alice(&|it| it.issuer = it.issuer.to_uppercase()), 403),
        ("other master key", token(&mallory.signer, &|_| {}), 403),
        ("other entity's subkey", token(&mallorys_bot.signer, &|_| {}), 403),
        ("not the enacted subkey", token(&impostor, &|_| {}), 403),
        (
            "service account",
            token(&Signer::master(server.key.clone()), &|it| {
                (it.issuer, it.audience, it.subject) = (csid.into(), csid.into(), "system".into())
            }),
            403,
        ),
        ("padded", by_alice(&|_| {}) + "=", 403),
        ("garbage", "a.b.c".into(), 403),
    ] {
        let reader = User { token: Some(token), ..alice.clone() };
        assert_eq!(reader.resolve(&alice.key("secret")).await.status, status, "{name}");
        reader.resolve(&alice.root()).await.expect(200);
    }
}

#[tokio::test]
async fn a_token_that_has_worked_still_expires() {
    let alice = Server::start().await.user().await;
    alice.write(record(&alice.key("secret")).policy(private())).await;
    alice.resolve(&alice.key("secret")).await.expect(200);
    alice.server.advance(Duration::from_hours(10_000));
    alice.resolve(&alice.key("secret")).await.expect(403);
}

#[tokio::test]
async fn a_token_that_is_ignored_is_answered_with_its_cause() {
    let server = Server::start().await;
    let alice = server.user().await;
    let (revoked, enactment) = alice.subkey("k").await;
    alice.write(precast_protocol::Draft::revoke(alice.key("k"), &enactment)).await;
    let (hour, bearing) =
        (Duration::from_hours(1), |token: String| User { token: Some(token), ..server.guest() });
    let signed = |audience: &str, expires_at| {
        bearing(alice.signer.token(&Claims::new(alice.ccid(), Claims::USER, audience, expires_at)))
    };
    let odd_issuer = Claims::new("\"\\\r\n天", Claims::USER, DOMAIN, server.now() + hour);
    for (user, cause) in [
        (signed(DOMAIN, server.now() - hour), "expired"),
        (signed("other.test", server.now() + hour), "wrong audience"),
        (revoked, "revoked"),
        (server.stranger(), "unknown user"),
        (bearing(precast_node::invite(&server.key, server.now() + hour)), "invite"),
        (bearing(String::new()), "three base64url parts"),
        (bearing(alice.signer.token(&odd_issuer)), ""),
    ] {
        let replies = [
            user.query("prefix=c").await.expect(200),
            user.resolve(&alice.key("nothing")).await.expect(404),
            user.raw_batch(batch_body(&[get_message("/tos")])).await.expect(200),
        ];
        for reply in replies {
            let description = reply.header("www-authenticate").expect(cause);
            let description =
                description.strip_prefix(r#"Bearer error="invalid_token", error_description=""#).unwrap();
            let description = description.strip_suffix('"').unwrap();
            assert!(description.contains(cause) && !description.contains(['"', '\\']), "{description}");
            assert!(reply.header("access-control-expose-headers").unwrap().contains("www-authenticate"));
        }
    }
    for user in [alice, server.guest()] {
        assert_eq!(user.query("prefix=c").await.header("www-authenticate"), None);
    }
}

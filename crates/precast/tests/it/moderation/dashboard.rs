use std::time::Duration;

use axum::http::Request;
use precast_node::{Action, Actor, AdminRole, Registration};
use precast_protocol::Draft;
use serde_json::json;

use crate::harness::*;

/// Each page, and whether a moderator may open it.
const PAGES: [(&str, bool); 10] = [
    ("/admin", true),
    ("/admin/reports", true),
    ("/admin/users", true),
    ("/admin/takedowns", true),
    ("/admin/user?ccid=con1w508d6qejxtdg4y5r3zarvary0c5xw7ktdsum3", true),
    ("/admin/invites", false),
    ("/admin/peers", false),
    ("/admin/jobs", false),
    ("/admin/sessions", false),
    ("/admin/audit", false),
];
const MODERATORS_ACTIONS: &str =
    "take-down undo dismiss block unblock hide unhide record-quota file-quota remove";
const OPERATORS_ACTIONS: &str = "tag untag export block-peer unblock-peer hide-peer unhide-peer retry-deliveries retry-jobs \
    invite revoke-invite sign-in-link end-session back-up";
const HOSTILE: &str = "<script>\"'&";

struct Staff {
    server: Server,
    cookie: String,
    token: String,
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start)
        .and_then(|(_, rest)| rest.split(end).next())
        .unwrap_or_else(|| panic!("no {start} in {text}"))
}

async fn link_for(server: &Server, role: AdminRole) -> String {
    server.as_operator(Action::MakeSignInLink(Actor { name: HOSTILE.into(), role })).await.secret.unwrap()
}

impl Staff {
    async fn sign_in(server: &Server, role: AdminRole) -> Self {
        let reply =
            server.post("/admin/sign-in", format!("link={}", link_for(server, role).await)).await.expect(303);
        let cookie = reply.header("set-cookie").unwrap().split(';').next().unwrap().into();
        let mut staff = Self { server: server.clone(), cookie, token: String::new() };
        staff.token =
            between(&staff.get("/admin").await.expect(200).text(), r#"name="token" value=""#, "\"").into();
        staff
    }

    async fn get(&self, target: &str) -> Reply {
        let request =
            Request::get(target).header("cookie", &self.cookie).header("origin", "https://other.test");
        self.server.send(request.body("").unwrap()).await
    }

    async fn post_with(&self, form: &str, headers: &[(&str, &str)]) -> Reply {
        let request = Request::post("/admin/action").header("cookie", &self.cookie);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        self.server.send(request.body(format!("{form}&token={}", self.token)).unwrap()).await
    }

    async fn post(&self, form: &str) -> Reply {
        self.post_with(form, &[("origin", &format!("https://{DOMAIN}")), ("sec-fetch-site", "same-origin")])
            .await
    }
}

async fn report(reporter: &User, target: &str) {
    reporter.send("POST", "/api/v2/abuse", json!({"target": target, "body": HOSTILE})).await.expect(200);
}

#[tokio::test]
async fn every_page_and_action_needs_a_session_its_role_and_our_own_origin() {
    let server = Server::start().await;
    let (operator, moderator) = (
        Staff::sign_in(&server, AdminRole::Operator).await,
        Staff::sign_in(&server, AdminRole::Moderator).await,
    );
    let with_cookie =
        |cookie: String| Staff { server: server.clone(), cookie, token: operator.token.clone() };
    let strangers = [
        with_cookie("a=b".into()),
        with_cookie(format!("precast_admin={}", link_for(&server, AdminRole::Operator).await)),
    ];

    let menu = operator.get("/admin").await.text();
    assert_eq!(
        between(&menu, "<nav", "</nav>").matches("href=").count(),
        PAGES.len() - 1,
        "a page is missing here"
    );
    for (page, is_for_moderators) in PAGES {
        let reply = operator.get(page).await.expect(200);
        assert_eq!(
            (reply.header("access-control-allow-origin"), reply.header("cache-control")),
            (None, Some("no-store"))
        );
        assert!(
            !reply.text().contains("<script")
                && reply.header("content-security-policy").unwrap().contains("default-src 'none'")
        );
        moderator.get(page).await.expect(if is_for_moderators { 200 } else { 403 });
        for stranger in &strangers {
            stranger.get(page).await.expect(403);
        }
        let part = format!("GET {page} HTTP/1.1\r\nCookie: {}\r\n\r\n", operator.cookie);
        assert_eq!(server.guest().batch(&[part]).await[0].status, 400);
    }
    assert_eq!(
        [strangers[0].get("/admin/nope").await.status, operator.get("/admin/nope").await.status],
        [403, 404]
    );
    let preflight = Request::options("/admin/action")
        .header("origin", "https://other.test")
        .header("access-control-request-method", "POST");
    assert_eq!(server.send(preflight.body("").unwrap()).await.header("access-control-allow-origin"), None);

    let logged = async || server.node.administration().audit_log(None, "", 100).await.unwrap().len();
    let (alice, before) = (server.user().await, logged().await);
    let form = |action: &str| {
        format!(
            "do={action}&ccid={}&peer=b.test&target=x&tags=a&confirm=on&days=1&uses=1&name=a&size=1MB",
            alice.ccid()
        )
    };
    let with_others_token = Staff { token: moderator.token.clone(), ..with_cookie(operator.cookie.clone()) };
    for action in
        MODERATORS_ACTIONS.split(' ').chain(OPERATORS_ACTIONS.split_whitespace()).chain(["sign-out"])
    {
        for staff in strangers.iter().chain([&with_others_token]) {
            staff.post(&form(action)).await.expect(403);
        }
        for header in [("origin", "https://other.test"), ("origin", "null"), ("sec-fetch-site", "same-site")]
        {
            operator.post_with(&form(action), &[header]).await.expect(403);
        }
    }
    for action in OPERATORS_ACTIONS.split_whitespace() {
        assert!(
            moderator.post(&form(action)).await.expect(403).text().contains("only an operator"),
            "{action}"
        );
    }
    assert_eq!(logged().await, before);
    for (staff, actions) in [(&operator, OPERATORS_ACTIONS), (&moderator, MODERATORS_ACTIONS)] {
        for action in actions.split_whitespace() {
            let text = staff.post(&form(action)).await.text();
            assert!(!text.contains("only an operator") && !text.contains("is no action"), "{action}");
        }
    }
    assert_eq!(
        operator.post("do=retry-jobs&back=//other.test/admin").await.header("location"),
        Some("/admin")
    );
}

#[tokio::test]
async fn a_link_is_spent_only_by_its_button_and_a_session_can_be_ended() {
    let server = Server::start().await;
    let [link, late] =
        [link_for(&server, AdminRole::Moderator).await, link_for(&server, AdminRole::Moderator).await];
    for _ in 0..2 {
        server.guest().get(&format!("/admin/sign-in?link={link}")).await.expect(200);
    }
    let foreign = Request::post("/admin/sign-in").header("origin", "https://other.test");
    server.send(foreign.body(format!("link={link}")).unwrap()).await.expect(403);
    let reply = server.post("/admin/sign-in", format!("link={link}")).await.expect(303);
    assert!(
        reply
            .header("set-cookie")
            .unwrap()
            .ends_with("; Path=/admin; Max-Age=2592000; HttpOnly; SameSite=Strict; Secure")
    );
    server.advance(Duration::from_mins(11));
    for link in [link, late] {
        server.post("/admin/sign-in", format!("link={link}")).await.expect(403);
    }

    let mut staff = Vec::new();
    for _ in 0..3 {
        server.tick();
        staff.insert(0, Staff::sign_in(&server, AdminRole::Operator).await);
    }
    // Another process on the same store knows them too.
    staff[0].server = server.restarted(Config::default()).await;
    let sessions = server.node.administration().sessions().await.unwrap();
    staff[0].post(&format!("do=end-session&target={}", sessions[1].id)).await.expect(303);
    staff[2].post("do=sign-out").await.expect(200);
    assert_eq!(
        futures_util::future::join_all(staff.iter().map(async |it| it.get("/admin").await.status)).await,
        [200, 403, 403]
    );
    server.tick();
    server.node.stored_settings().mark_restored().await.unwrap();
    staff[0].get("/admin").await.expect(403);
}

#[tokio::test]
async fn a_moderator_sees_only_what_its_reporter_could_read_and_closes_a_report_in_one_step() {
    let server = Server::start().await;
    let [alice, friend, stranger] = server.users().await;
    let (profile, moderator) =
        (alice.key("concrnt.world/profiles/main"), Staff::sign_in(&server, AdminRole::Moderator).await);
    let [shared, secret] = ["shared", "secret"].map(|name| format!("{profile}/{name}"));
    let file = alice.upload("image/png", b"picture").await;
    let mut lock = naming("t/restrict-readers", &[&friend]);
    lock["entries"][0]["defaults"] = json!({"record:read": "no"});
    alice.write(Draft::record(&profile, json!({"username": "LOCKED NAME"})).policy(lock)).await;
    alice
        .write(Draft::record(
            &shared,
            json!({"body": format!("REPORTED {HOSTILE}"), "medias": [{"mediaURL": file["url"]}]}),
        ))
        .await;
    alice.write(Draft::record(&secret, json!({"body": "SECRET"}))).await;
    report(&friend, &shared).await;
    report(&stranger, &secret).await;
    report(&stranger, HOSTILE).await;
    alice.write(Draft::record(&shared, json!({"body": "EDITED"})).policy(private())).await;

    let page =
        moderator.get("/admin/reports").await.text() + &moderator.get("/admin/users?q=locked").await.text();
    assert_eq!(
        ["REPORTED", "/api/v2/image/", "SECRET", "EDITED", "LOCKED", "<script"].map(|it| page.contains(it)),
        [true, true, false, false, false, false]
    );
    assert!(
        Staff::sign_in(&server, AdminRole::Operator)
            .await
            .get("/admin/users?q=locked")
            .await
            .text()
            .contains("LOCKED NAME")
    );

    let reports = server.node.reports().list().await.unwrap();
    let id = reports.iter().find(|report| report["target"] == shared).unwrap()["id"].as_str().unwrap();
    let form = format!(
        "do=take-down&report={id}&target={shared}&file={}&reason=Rule+4",
        encode(file["url"].as_str().unwrap())
    );
    moderator.post(&form).await.expect(303);
    assert_eq!(
        (server.node.reports().count().await.unwrap(), friend.get(&target_of(&file["url"])).await.status),
        (2, 404)
    );
    let history = server.node.administration().audit_log(Some(alice.ccid()), "", 10).await.unwrap();
    assert_eq!(
        Vec::from_iter(history.iter().map(|it| &*it.action)),
        ["close report", "take down", "take down"]
    );
    assert!(history.iter().all(|it| it.reason == "Rule 4" && it.role == AdminRole::Moderator));
}

#[tokio::test]
async fn an_invitation_admits_its_number_of_accounts_and_fills_in_the_apps_form() {
    let server = Server::with(Config { registration: Registration::Invite, ..Config::default() }).await;
    let operator = Staff::sign_in(&server, AdminRole::Operator).await;
    let page = operator.post("do=invite&uses=2&days=1&note=Choir").await.expect(200).text();
    let link = json!(between(&page, r#"<code id="link">"#, "<"));
    let opened = server.guest().get(&target_of(&link)).await.expect(200);
    let (code, cookie) = (
        between(link.as_str().unwrap(), "code=", "&"),
        between(opened.header("set-cookie").unwrap(), "", ";"),
    );
    let form = async |target: &str| {
        server.send(Request::get(target).header("cookie", cookie).body("").unwrap()).await
    };
    assert_eq!(
        form("/register?document=a").await.header("location").unwrap(),
        format!("/register?document=a&invited=1#{code}")
    );
    assert_eq!(form("/register?document=a&invited=1").await.header("location"), None);

    let guests = [(); 3].map(|()| server.stranger());
    for (guest, status) in [(0, 200), (0, 200), (1, 200), (2, 403)] {
        guests[guest].register(json!({"inviteToken": code})).await.expect(status);
    }
    let page = operator.get("/admin/users").await.text() + &operator.get("/admin/invites").await.text();
    assert!(page.matches(": Choir").count() == 2 && page.contains("2 of 2 used"), "{page}");
}

#[tokio::test]
async fn the_user_list_pages_from_the_newest_and_the_overview_has_each_days_figures() {
    let server = Server::start().await;
    let users: [User; 5] = server.users().await;
    let post = |user: &User| record(&user.key("post")).schema("https://schema.concrnt.world/m/markdown.json");
    let administration = server.node.administration();
    administration.sample().await.unwrap();
    server.advance(Duration::from_hours(31 * 24));
    users[0].write_all([post(&users[0]), post(&users[0]).distribute(users[0].key("home"))]).await;
    administration.sample().await.unwrap();
    let days = administration.overview().await.unwrap().days;
    assert_eq!(
        Vec::from_iter(days.iter().map(|day| [day.users, day.active_users, day.posts, day.requests])),
        [[5, 5, 0, 5], [5, 1, 1, 1]]
    );

    let (mut listed, mut next) = (Vec::new(), Some(String::new()));
    while let Some(after) = next {
        let page = administration.find_users("", &after, 2, AdminRole::Moderator).await.unwrap();
        listed.extend(page.users.into_iter().map(|details| details.user.ccid));
        next = page.next;
    }
    assert_eq!(listed, Vec::from_iter(users.iter().rev().map(User::ccid)));
}

#[tokio::test]
async fn a_reports_ticked_file_goes_with_a_block_and_also_if_its_post_has_been_deleted() {
    let server = Server::start().await;
    let moderator = Staff::sign_in(&server, AdminRole::Moderator).await;
    for action in ["block", "take-down"] {
        let alice = server.user().await;
        let file = alice.upload("image/png", action.as_bytes()).await;
        let (ccid, gone, url) = (alice.ccid(), alice.key("gone"), encode(file["url"].as_str().unwrap()));
        moderator.post(&format!("do={action}&ccid={ccid}&target={gone}&file={url}")).await.expect(303);
        server.guest().get(&target_of(&file["url"])).await.expect(404);
    }
}

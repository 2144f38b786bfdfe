//! `POST /admin/action`, where every button leads.

use std::{fmt::Display, str::FromStr, time::Duration};

use axum::{
    http::header::CONTENT_DISPOSITION,
    response::{IntoResponse, Redirect, Response},
};
use maud::html;
use precast_node::{Action, Actor, AdminRole, Done, Error, QuotaKind};

use super::{
    layout,
    sign_in::sign_in_link,
    visit::{OUTCOME, SESSION, Visit},
    widgets::ACTION_PATH,
};
use crate::{
    base::{
        body,
        dashboard_path::{DASHBOARD_PATH, is_dashboard},
        error::{ApiError, ApiResult},
    },
    routing::request_body::BufferedBody,
    web::invitation::invitation_link,
};

/// Escaped, it has to fit into a cookie.
const MAX_OUTCOME_BYTES: usize = 1000;
const MAX_INVITE_DAYS: u64 = 365;

struct Form(Vec<(String, String)>);

pub(super) async fn post(visit: Visit, BufferedBody(body): BufferedBody) -> Response {
    let form = Form(url::form_urlencoded::parse(&body).into_owned().collect());
    let mut earlier = Vec::new();
    match perform(&visit, &form, &mut earlier).await {
        Ok(response) => response,
        Err(error) => {
            let outcome = (!earlier.is_empty()).then(|| earlier.join(" "));
            layout::page(
                &Visit { outcome, target: form.back().parse().unwrap_or_default(), ..visit },
                "Not done",
                Err(error),
            )
        }
    }
}

/// A button can stand for several actions. `messages` has those that are done, also if a later one fails.
async fn perform(visit: &Visit, form: &Form, messages: &mut Vec<String>) -> ApiResult {
    if form.text("token") != visit.form_token {
        return Err(ApiError::Forbidden(
            "this form is from another session or site; open its page again".into(),
        ));
    }
    let (administration, public_url) = (visit.administration(), &visit.dashboard.public_url);
    if form.text("do") == "sign-out" {
        administration.sign_out(&visit.session).await?;
        let page = visit.dashboard.page_for_guests(Ok(html! { p { "You are signed out." } }));
        return Ok(([SESSION.set(public_url, "")], page).into_response());
    }
    for action in form.actions()? {
        let done = administration.perform(&visit.session.actor, action.clone(), form.text("reason")).await;
        let Done { message, warning, secret, .. } = match done {
            // Its author has deleted the post or one file, and the report's other files may still be up.
            Err(Error::NotFound(cause))
                if matches!(action, Action::TakeDown(_)) && !form.text("file").is_empty() =>
            {
                messages.push(format!("Not taken down: {cause}."));
                continue;
            }
            done => done?,
        };
        let link = match (action, secret) {
            (Action::Export(ccid), _) => {
                let lines =
                    visit.node().exporter().export_all(&administration.requester_for(&ccid).await?)?;
                let name = format!("attachment; filename=\"{ccid}.jsonl\"");
                return Ok(([(CONTENT_DISPOSITION, name)], body::exported_lines(lines)).into_response());
            }
            (Action::Invite { .. }, Some(code)) => invitation_link(&public_url.join(""), &code),
            (_, Some(token)) => sign_in_link(&public_url.join(""), &token),
            (_, None) => {
                messages
                    .extend([message].into_iter().chain(warning.map(|warning| format!("Note: {warning}."))));
                continue;
            }
        };
        let content = html! {
            p.notice.good { bdi { (message) } " Copy it now, since it is kept nowhere." }
            section.curl { pre { code #link { (link) } } }
            nav.pager { a href=(form.back()) { "Back" } }
        };
        return Ok(layout::page(visit, "Your link", Ok(content)));
    }
    let outcome = messages.join(" ");
    let cookie = OUTCOME.set(public_url, &outcome[..outcome.floor_char_boundary(MAX_OUTCOME_BYTES)]);
    Ok(([cookie], Redirect::to(form.back())).into_response())
}

impl Form {
    fn actions(&self) -> ApiResult<Vec<Action>> {
        let (target, given) = (self.text("target").to_owned(), |name| {
            Some(self.text(name).to_owned()).filter(|it| !it.is_empty())
        });
        let tags = || self.text("tags").split(',').map(|tag| tag.trim().to_owned()).collect();
        let mut actions = vec![match self.text("do") {
            "take-down" => Action::TakeDown(target),
            "undo" => Action::UndoTakedown(target),
            "dismiss" => return Ok(vec![Action::DismissReport(self.text("report").into())]),
            "block" => Action::Block(self.parse("ccid")?),
            "unblock" => Action::Unblock(self.parse("ccid")?),
            "hide" => Action::Hide(self.parse("ccid")?),
            "unhide" => Action::Unhide(self.parse("ccid")?),
            "record-quota" => Action::SetQuota(self.parse("ccid")?, QuotaKind::Records, given("size")),
            "file-quota" => Action::SetQuota(self.parse("ccid")?, QuotaKind::Files, given("size")),
            "remove" if self.text("confirm").is_empty() => {
                return Err(ApiError::Invalid("tick the box to confirm it".into()));
            }
            "remove" => Action::Remove(self.parse("ccid")?),
            "tag" => Action::Tag(self.parse("ccid")?, tags()),
            "untag" => Action::Untag(self.parse("ccid")?, tags()),
            "export" => Action::Export(self.parse("ccid")?),
            "block-peer" => Action::BlockPeer(self.parse("peer")?),
            "unblock-peer" => Action::UnblockPeer(self.parse("peer")?),
            "hide-peer" => Action::HidePeer(self.parse("peer")?),
            "unhide-peer" => Action::UnhidePeer(self.parse("peer")?),
            "retry-deliveries" => Action::RetryDeliveries(given("peer")),
            "retry-jobs" => Action::RetryJobs,
            "invite" => {
                let days = self.parse::<u64>("days")?;
                if !(1..=MAX_INVITE_DAYS).contains(&days) {
                    return Err(ApiError::invalid("days", format!("must be from 1 to {MAX_INVITE_DAYS}")));
                }
                Action::Invite {
                    uses: self.parse("uses")?,
                    valid_for: Duration::from_hours(24 * days),
                    note: given("note"),
                }
            }
            "revoke-invite" => Action::RevokeInvite(target),
            "sign-in-link" => {
                let role =
                    if self.text("role") == "operator" { AdminRole::Operator } else { AdminRole::Moderator };
                Action::MakeSignInLink(Actor { name: self.text("name").into(), role })
            }
            "end-session" => Action::EndSession(target),
            "back-up" => Action::BackUpNow,
            _ => return Err(ApiError::invalid("do", "is no action of the dashboard")),
        }];
        if matches!(self.text("do"), "take-down" | "hide" | "block") {
            actions.extend(
                self.0
                    .iter()
                    .filter(|(name, _)| name == "file")
                    .map(|(_, url)| Action::TakeDown(url.clone())),
            );
        }
        actions.extend(given("report").map(Action::DismissReport));
        Ok(actions)
    }

    /// Empty if it is not given.
    fn text(&self, name: &str) -> &str {
        self.0.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value.trim())
    }

    /// None of the values that are parsed has capitals, and a server is often pasted as a URL.
    fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> ApiResult<T> {
        let text = self.text(name).to_ascii_lowercase();
        text.trim_start_matches("https://")
            .trim_end_matches('/')
            .parse()
            .map_err(|error| ApiError::invalid(name, error))
    }

    /// Always a page of the dashboard.
    fn back(&self) -> &str {
        let back = self.text("back");
        let is_page = is_dashboard(back.split('?').next().unwrap_or_default())
            && back.bytes().all(|it| it.is_ascii_graphic());
        if is_page && !back.starts_with(ACTION_PATH) { back } else { DASHBOARD_PATH }
    }
}

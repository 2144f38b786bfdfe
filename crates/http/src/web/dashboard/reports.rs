//! The open abuse reports, each with what it is about and the buttons that close it.

use maud::{Markup, html};
use precast_node::{ReportDetails, ReportedDocument};
use precast_protocol::Ccid;
use url::Url;

use super::{
    visit::Visit,
    widgets::{audit_rows, button, form, main_button, next_page, note_field, nothing, time, user_link},
};
use crate::{api::storage::view, base::error::ApiResult, web::media::Media};

const REPORTS_PER_PAGE: usize = 20;
const HISTORY_SHOWN: usize = 5;
const PICTURE_WIDTH: u32 = 512;

pub(super) async fn render(visit: &Visit) -> ApiResult<Markup> {
    let reports = visit.node().reports().page(&visit.parameter("after")?, REPORTS_PER_PAGE + 1).await?;
    let mut cards = Vec::new();
    for details in reports.iter().take(REPORTS_PER_PAGE) {
        cards.push(card(visit, details).await?);
    }
    let last_id =
        reports.get(REPORTS_PER_PAGE).and_then(|_| reports[REPORTS_PER_PAGE - 1].report["id"].as_str());
    Ok(html! {
        @if cards.is_empty() { (nothing("No report is open.")) }
        @for card in cards { (card) }
        @if let Some(id) = last_id { (next_page(visit, &[("after", id)])) }
    })
}

async fn card(
    visit: &Visit,
    ReportDetails { report, document, is_taken_down }: &ReportDetails,
) -> ApiResult<Markup> {
    let text = |name: &str| report[name].as_str().unwrap_or_default();
    let shown = if let ReportedDocument::Shown(document, _) = document { Some(document) } else { None };
    let author = text("author").parse::<Ccid>().ok().or(shown.map(|document| document.author.clone()));
    let administration = visit.administration();
    let (details, history) = match &author {
        Some(ccid) => (
            Some(administration.user(ccid, visit.role()).await?),
            administration.audit_log(Some(ccid.as_str()), "", HISTORY_SHOWN).await?,
        ),
        None => (None, Vec::new()),
    };
    let reporter = match text("reporter").parse() {
        Ok(ccid) => administration.user(&ccid, visit.role()).await?.name,
        Err(_) => None,
    };
    let media = shown.map(|document| Media::all_of(document)).unwrap_or_default();
    let is_document = text("target").trim().trim_end_matches('/').matches('/').count() > 2;
    let files = Vec::from_iter(media.iter().filter(|it| is_authors_file(visit, &it.url, author.as_ref())));
    let buttons = html! {
        (note_field())
        @for file in &files {
            label.choice { input type="checkbox" name="file" value=(file.url) checked; " Also take down the file " code { (file.file_name()) } }
        }
        div.bar {
            @if is_document && (!is_taken_down || !files.is_empty()) { (main_button("take-down", "Take down")) }
            @if author.is_some() { (button("hide", "Hide author")) (button("block", "Block author")) }
            (button("dismiss", "Dismiss"))
        }
    };
    let hidden = [
        ("report", text("id")),
        ("target", text("target")),
        ("ccid", author.as_ref().map_or("", Ccid::as_str)),
    ];
    Ok(html! {
        article.notice.report {
            div.facts { (time(text("receivedAt"))) span { "from " (user_link(text("reporter"), reporter.as_deref())) } }
            p.words { bdi { (text("body")) } }
            blockquote {
                div.facts {
                    @if let Some(details) = &details {
                        (user_link(&details.user.ccid, details.name.as_deref()))
                        span { (details.posts) " posts" }
                        @if let Some(joined_at) = &details.joined_at { span { "joined " (time(joined_at)) } }
                        @if details.user.account == "blocked" { span.tag { "blocked" } }
                        @if details.hidden { span.tag { "hidden" } }
                    }
                    @if *is_taken_down { span.tag { "taken down" } }
                }
                (content(visit, document, &media))
                p.facts { code { bdi { (text("target")) } } }
            }
            (form(visit, &hidden, buttons))
            @if !history.is_empty() { section { h2 { "Earlier actions on this author" } (audit_rows(&history)) } }
        }
    })
}

fn content(visit: &Visit, document: &ReportedDocument, media: &[Media]) -> Markup {
    let (document, is_current) = match document {
        ReportedDocument::Shown(document, is_current) => (document, is_current),
        ReportedDocument::Private => {
            return html! { p.muted { "The reporter could not read this document, so it is not shown." } };
        }
        ReportedDocument::None => return html! { p.muted { "There is no document to show." } },
    };
    let pictures =
        media.iter().filter_map(|it| it.source(visit.node(), &visit.dashboard.public_url, PICTURE_WIDTH));
    html! {
        @if let Some(body) = document.value["body"].as_str() { p.words { bdi { (body) } } }
        div.pictures { @for source in pictures { img src=(source) alt="A picture of the reported post" loading="lazy"; } }
        @for file in media.iter().filter(|it| !it.is_picture) {
            p { a href=(file.url) rel="noreferrer" { "Open " (file.file_name()) } }
        }
        @if !is_current { p.muted { "It has been edited or deleted since. This is what was reported." } }
        details open[document.value["body"].is_null()] { summary { "Its value" } pre { code { (format!("{:#}", document.value)) } } }
    }
}

/// A post can link to anybody's file.
fn is_authors_file(visit: &Visit, url: &Url, author: Option<&Ccid>) -> bool {
    let owner = visit
        .dashboard
        .public_url
        .target_of(url.as_str())
        .and_then(view::owner_and_id)
        .map(|(owner, _)| owner);
    owner.is_some() && owner == author.map(Ccid::as_str)
}

//! Background work, and the services that are on.

use maud::{Markup, html};

use super::{
    visit::Visit,
    widgets::{button, form, nothing},
};
use crate::base::error::ApiResult;

pub(super) async fn render(visit: &Visit) -> ApiResult<Markup> {
    let (jobs, services) = (visit.administration().jobs().await?, &visit.node().settings().services);
    let state = |is_on: bool| if is_on { "on" } else { "off" };
    Ok(html! {
        @if jobs.is_empty() { (nothing("No job is waiting, and none has failed.")) }
        ul.rows {
            @for job in &jobs {
                li {
                    span.name { (job.kind) }
                    div.facts { span { (job.waiting) " waiting" } span { (job.given_up) " given up in 30 days" } }
                    @if let Some(error) = &job.error { p.muted { bdi { (error) } } }
                }
            }
        }
        @if jobs.iter().any(|job| job.error.is_some()) { (form(visit, &[], button("retry-jobs", "Retry failed jobs"))) }
        section {
            h2 { "Services" }
            dl {
                dt { "Files" } dd { (services.files.as_ref().map_or("off".into(), |files| files.location.to_string())) }
                dt { "Pictures and link cards" } dd { (state(services.media.is_some())) }
                dt { "Captcha" } dd { (state(services.captcha.is_some())) }
                dt { "Scheduled backups" } dd { (state(services.backup_interval.is_some())) }
            }
        }
    })
}

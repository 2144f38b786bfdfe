//! Background work, add-ons, and the services that are on.

use maud::{Markup, html};

use super::{
    visit::Visit,
    widgets::{button, form, nothing},
};
use crate::base::error::ApiResult;

pub(super) async fn render(visit: &Visit) -> ApiResult<Markup> {
    let (jobs, services) = (visit.administration().jobs().await?, &visit.node().settings().services);
    let state = |is_on: bool| if is_on { "on" } else { "off" };
    let event_feed = visit.node().event_feed().state().await?;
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
        (add_ons(visit))
        section {
            h2 { "Services" }
            dl {
                dt { "Files" } dd { (services.files.as_ref().map_or("off".into(), |files| files.location.to_string())) }
                dt { "Pictures and link cards" } dd { (state(services.media.is_some())) }
                dt { "Captcha" } dd { (state(services.captcha.is_some())) }
                dt { "Event feed" }
                dd {
                    @match &event_feed {
                        Some(feed) => {
                            (feed.backlog) " changes waiting"
                            @if let Some(error) = &feed.error { ". Redis does not take them: " bdi { (error) } }
                        }
                        None => "off",
                    }
                }
                dt { "Scheduled backups" } dd { (state(services.backup_interval.is_some())) }
            }
        }
    })
}

fn add_ons(visit: &Visit) -> Markup {
    let add_ons = &visit.dashboard.gateway.add_ons;
    html! {
        section #add-ons {
            h2 { "Add-ons" }
            @if add_ons.is_empty() { (nothing("None is set up. They are [[services]] in the settings file.")) }
            ul.rows {
                @for add_on in add_ons {
                    @let (settings, status) = (&add_on.settings, add_on.status().clone());
                    li {
                        span.name { (settings.name) }
                        div.facts {
                            span { (if status.problem.is_some() { "down" } else { "up" }) }
                            span { (settings.address) }
                            @for point in &settings.mount_points { span { code { @if point.is_empty() { "/" } @else { (point) } } } }
                            span { "endpoints: " (status.endpoints.len()) }
                        }
                        @if let Some(problem) = &status.problem { p.muted { bdi { (problem) } } }
                    }
                }
            }
        }
    }
}

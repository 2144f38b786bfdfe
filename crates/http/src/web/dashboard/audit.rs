//! Every action, from the dashboard or the command line.

use maud::{Markup, html};

use super::{
    visit::Visit,
    widgets::{ROWS_PER_PAGE, audit_rows, next_page},
};
use crate::base::error::ApiResult;

pub(super) async fn render(visit: &Visit) -> ApiResult<Markup> {
    let mut entries =
        visit.administration().audit_log(None, &visit.parameter("after")?, ROWS_PER_PAGE + 1).await?;
    let has_more = entries.len() > ROWS_PER_PAGE;
    entries.truncate(ROWS_PER_PAGE);
    Ok(html! {
        (audit_rows(&entries))
        @if let Some(last) = entries.last().filter(|_| has_more) { (next_page(visit, &[("after", &last.id)])) }
    })
}

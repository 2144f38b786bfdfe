//! A figure with a bar for each day.

use maud::{Markup, html};
use precast_node::DailyFigures;

/// A server's first day does not fill the whole width.
const MIN_BARS: usize = 14;
const HEIGHT: u64 = 100;

pub(super) fn chart(
    title: &str,
    days: &[DailyFigures],
    figure: fn(&DailyFigures) -> u64,
    show: fn(u64) -> String,
) -> Markup {
    let (highest, bars) = (days.iter().map(figure).max().unwrap_or(0).max(1), days.len().max(MIN_BARS));
    let span = days
        .first()
        .zip(days.last())
        .map(|(first, last)| format!("{title}, from {} to {}", first.date, last.date));
    html! {
        section.chart {
            h2 { (title) }
            strong { (days.last().map_or("–".into(), |day| show(figure(day)))) }
            svg viewBox={ "0 0 " (bars * 10) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label=[span] {
                @for (place, day) in (bars - days.len()..).zip(days) {
                    @let height = (u128::from(figure(day)) * u128::from(HEIGHT) / u128::from(highest)).max(2) as u64;
                    rect x=(place * 10 + 1) y=(HEIGHT - height) width="8" height=(height) {
                        title { (day.date) ": " (show(figure(day))) }
                    }
                }
            }
        }
    }
}

//! Bars of precast's rate beside the baseline's, as SVG. Each pair has a scale of its own.

use maud::html;

use crate::table::{Charted, rounded};

const WIDTH: usize = 760;
const LONGEST_BAR: f64 = 540.0;
const PAIR_HEIGHT: usize = 76;

pub(crate) fn draw(pairs: &[Charted]) -> String {
    let bar = |top: usize, colour: &str, length: f64, label: String| {
        html! {
            rect x="16" y=(top) width=(format!("{length:.1}")) height="18" fill=(colour) {}
            text x=(format!("{:.1}", length + 24.0)) y=(top + 14) { (label) }
        }
    };
    let height = 16 + pairs.len() * PAIR_HEIGHT;
    let chart = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(WIDTH) height=(height) font-family="sans-serif" font-size="13" fill="#222" {
            title { "Requests a second on one core: precast and the baseline" }
            rect width="100%" height="100%" fill="white" {}
            @for (index, Charted { work, precast, baseline }) in pairs.iter().enumerate() {
                @let (top, scale) = (24 + index * PAIR_HEIGHT, LONGEST_BAR / precast.max(*baseline));
                text x="16" y=(top) font-weight="bold" { (work) ": " (rounded(precast / baseline)) "×" }
                (bar(top + 8, "#1f6feb", precast * scale, format!("precast, {} a second", rounded(*precast))))
                (bar(top + 28, "#8c959f", baseline * scale, format!("baseline, {} a second", rounded(*baseline))))
            }
        }
    };
    chart.into_string() + "\n"
}

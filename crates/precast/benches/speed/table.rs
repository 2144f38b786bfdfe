//! Prints the results as a Markdown table, each row as soon as it is measured.

use crate::load::Sample;

#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

/// Rates for the chart.
pub(crate) struct Charted {
    pub(crate) work: String,
    pub(crate) precast: f64,
    pub(crate) baseline: f64,
}

pub(crate) struct Table {
    pub(crate) charted: Vec<Charted>,
}

impl Table {
    pub(crate) fn start() -> Self {
        println!(
            "| Workload | Requests a second; p50 / p99 in ms | Compared with | Its figures | Result | Target |\n|---|---|---|---|---|---|"
        );
        Self { charted: Vec::new() }
    }

    /// How many times the yardstick's rate it reaches.
    pub(crate) fn rate(
        &mut self,
        work: &str,
        sample: &Sample,
        (name, yardstick): (&str, &Sample),
        target: Target,
    ) {
        self.compare(
            work,
            sample,
            (name, yardstick),
            (sample.rate() / yardstick.rate(), "× the rate"),
            target,
        );
    }

    pub(crate) fn over_baseline(&mut self, work: &str, sample: &Sample, baseline: &Sample, least: f64) {
        self.rate(work, sample, ("Baseline", baseline), Target::AtLeast(least));
        self.charted.push(Charted {
            work: work.replace('`', ""),
            precast: sample.rate(),
            baseline: baseline.rate(),
        });
    }

    /// How many times the rate of single requests the parts of batches of 100 reach.
    pub(crate) fn batch(&mut self, work: &str, batched: &Sample, alone: &Sample, least: f64) {
        let ratio = 100.0 * batched.rate() / alone.rate();
        self.compare(work, batched, ("One by one", alone), (ratio, "× the rate"), Target::AtLeast(least));
    }

    /// How many times the yardstick's time it takes. The server is busy throughout, so that is the rate's inverse.
    pub(crate) fn time(
        &mut self,
        work: &str,
        sample: &Sample,
        (name, yardstick): (&str, &Sample),
        most: f64,
    ) {
        self.compare(
            work,
            sample,
            (name, yardstick),
            (yardstick.rate() / sample.rate(), "× the time"),
            Target::AtMost(most),
        );
    }

    pub(crate) fn compare(
        &mut self,
        work: &str,
        sample: &Sample,
        (name, yardstick): (&str, &Sample),
        result: (f64, &str),
        target: Target,
    ) {
        let shortfall = sample.share_beside().filter(|share| *share < 0.95);
        let caveat = shortfall
            .map(|share| format!(" (beside only {:.0} commits a second)", 100.0 * share))
            .unwrap_or_default();
        println!(
            "| {work}{caveat} | {} | {name} | {} | {} |",
            figures(sample),
            figures(yardstick),
            verdict(result, target)
        );
    }

    /// For work that has no single requests to time.
    pub(crate) fn rates(&mut self, work: &str, rate: f64, (name, yardstick): (&str, f64), target: Target) {
        let result = verdict((rate / yardstick, "× the rate"), target);
        println!("| {work} | {} | {name} | {} | {result} |", rounded(rate), rounded(yardstick));
    }

    /// For figures that are no rates. Each has its unit.
    pub(crate) fn figures(
        &mut self,
        work: &str,
        [ours, theirs]: [String; 2],
        name: &str,
        result: (f64, &str),
        target: Target,
    ) {
        println!("| {work} | {ours} | {name} | {theirs} | {} |", verdict(result, target));
    }

    pub(crate) fn at_least(&mut self, work: &str, result: (f64, &str), least: f64) {
        println!("| {work} | | | | {} |", verdict(result, Target::AtLeast(least)));
    }

    pub(crate) fn amount(&mut self, work: &str, result: (f64, &str), most: f64) {
        println!("| {work} | | | | {} |", verdict(result, Target::AtMost(most)));
    }
}

fn figures(sample: &Sample) -> String {
    format!(
        "{}; {} / {}",
        rounded(sample.rate()),
        rounded(sample.percentile_ms(50)),
        rounded(sample.percentile_ms(99))
    )
}

fn verdict((value, unit): (f64, &str), target: Target) -> String {
    let (words, is_met) = match target {
        Target::AtLeast(least) => (format!("≥ {least}"), value >= least),
        Target::AtMost(most) => (format!("≤ {most}"), value <= most),
        Target::None => (String::new(), true),
    };
    format!("{}{unit} | {words}{}", rounded(value), if is_met { "" } else { " **missed**" })
}

/// Noise leaves no more than two or three digits.
pub(crate) fn rounded(value: f64) -> String {
    let decimals = if value >= 100.0 {
        0
    } else if value >= 10.0 {
        1
    } else if value >= 0.1 {
        2
    } else {
        3
    };
    format!("{value:.decimals$}")
}

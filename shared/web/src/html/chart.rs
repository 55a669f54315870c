//! The frame and the pieces of a bar chart. It is SVG, since the content security policy allows no inline style.

use maud::{Markup, html};

use super::widgets::number;

/// The least of 2, 4, 6, 10, 20, 40 and so on that holds `count`, so that its half is round too.
pub fn ceiling(count: usize) -> usize {
    let mut steps = (0..10).flat_map(|power| [2, 4, 6, 10].map(|step| step * 10usize.pow(power)));
    steps.find(|step| *step >= count).unwrap_or(count)
}

pub fn percent(part: f64, whole: usize) -> String {
    format!("{:.3}%", part * 100.0 / whole as f64)
}

/// A part of the `n`th of `bars`, which is `size` high and ends at `height`.
pub fn piece(class: &str, (n, bars): (usize, usize), size: f64, height: f64, top: usize) -> Markup {
    html! {
        rect.piece.(class) x=(percent(n as f64 + 0.12, bars)) width=(percent(0.76, bars))
            y=(percent(top as f64 - height, top)) height=(percent(size, top)) {}
    }
}

/// `tick` labels the start of each quarter.
pub fn figure(label: &str, top: usize, drawing: Markup, tick: impl Fn(usize) -> String, caption: Markup) -> Markup {
    html! {
        figure.chart {
            div.scale aria-hidden="true" { span { (number(top)) } span { (number(top / 2)) } span { "0" } }
            svg role="img" aria-label=(label) { @for y in ["0%", "50%", "100%"] { line x1="0" x2="100%" y1=(y) y2=(y) {} } (drawing) }
            div.ticks aria-hidden="true" { @for quarter in 0..4 { span { (tick(quarter)) } } }
            figcaption { (caption) }
        }
    }
}

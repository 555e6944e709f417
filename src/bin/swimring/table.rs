//! Columns of text that fit a terminal.

use std::io;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::{terminal, text};

const GAP: &str = "  ";

/// An SGR code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain = 0,
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

impl Style {
    pub fn paint(self, text: &str, has_color: bool) -> String {
        match has_color && self != Style::Plain {
            true => format!("\x1b[{}m{text}\x1b[0m", self as u8),
            false => text.to_owned(),
        }
    }
}

pub struct Column {
    pub title: &'static str,
    /// Where there is too little room, it is cut down to this width.
    pub min_width: usize,
    /// Then columns are left out, from the lowest priority up.
    pub priority: u8,
    pub cells: Vec<(String, Style)>,
}

impl Column {
    /// A column in the plain style. Its cells may hold a peer's text.
    pub fn of<T>(
        (title, min_width, priority): (&'static str, usize, u8),
        rows: &[T],
        cell: impl Fn(&T) -> String,
    ) -> Column {
        let cells = rows.iter().map(|row| (text::printable(&cell(row)), Style::Plain)).collect();
        Column { title, min_width, priority, cells }
    }
}

/// Prints a table that fits standard output. Without rows it prints nothing.
pub fn print(columns: &[Column]) -> io::Result<()> {
    match columns[0].cells.is_empty() {
        true => Ok(()),
        false => text::say(render(columns, terminal::size().0, terminal::has_color()).join("\n")),
    }
}

/// The heading and the rows, none wider than `room`. A column with no text is left out.
pub fn render(columns: &[Column], room: usize, has_color: bool) -> Vec<String> {
    let shown = layout(columns, room);
    let line = |cell: &dyn Fn(&Column) -> (&str, Style)| {
        let padded = shown.iter().map(|&(column, width)| {
            let (text, style) = cell(column);
            let text = clip(text, width);
            style.paint(&text, has_color) + &" ".repeat(width.saturating_sub(text.width()))
        });
        padded.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
    };
    let rows = (0..columns[0].cells.len())
        .map(|row| line(&|column| (&column.cells[row].0, column.cells[row].1)));
    std::iter::once(line(&|column| (column.title, Style::Bold))).chain(rows).collect()
}

fn layout(columns: &[Column], room: usize) -> Vec<(&Column, usize)> {
    let natural = |column: &Column| {
        let widest = column.cells.iter().map(|(text, _)| text.width()).max();
        widest.filter(|&width| width > 0).map(|width| width.max(column.title.len()))
    };
    let mut shown: Vec<_> = columns.iter().filter_map(|one| Some((one, natural(one)?))).collect();
    let least = |&(column, width): &(&Column, usize)| width.min(column.min_width);
    let needed = |shown: &[(&Column, usize)]| {
        shown.iter().map(least).sum::<usize>() + GAP.len() * shown.len().saturating_sub(1)
    };
    while shown.len() > 1 && needed(&shown) > room {
        let lowest = (0..shown.len()).min_by_key(|&at| shown[at].0.priority);
        shown.remove(lowest.unwrap_or_default());
    }
    let mut spare = room.saturating_sub(needed(&shown));
    let mut by_priority: Vec<_> = shown.iter_mut().collect();
    by_priority.sort_by_key(|(column, _)| std::cmp::Reverse(column.priority));
    for one in by_priority {
        let extra = (one.1 - least(one)).min(spare);
        (one.1, spare) = ((least(one) + extra).min(room), spare - extra);
    }
    shown
}

/// At most `width` cells, ending in an ellipsis if anything was cut.
pub fn clip(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain((width > 0).then_some('…')).collect()
}

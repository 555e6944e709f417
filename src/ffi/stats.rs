//! A node's figures as C sees them.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::ptr;

use super::args::{self, required};
use super::node::{swimring_node, with};
use super::status::{c_string, free, or, swimring_status};
use crate::Stats;

/// One figure. Its text lives as long as the `swimring_stats` that it came from.
#[repr(C)]
pub struct swimring_stat {
    /// Its name, such as "drops".
    pub name: *const c_char,
    /// What tells it from other rows of that name, such as "reason"; null if there are none.
    pub label_name: *const c_char,
    /// The value of that label, such as "malformed"; null if there is no label.
    pub label: *const c_char,
    /// Its value.
    pub value: u64,
    /// Whether it only ever rises; otherwise it is a present level.
    pub is_counter: bool,
    /// Zero. New fields come out of it, so the size never changes.
    pub reserved: [u64; 4],
}

/// A node's counters and gauges at one moment.
pub struct swimring_stats {
    source: Stats,
    rows: Vec<swimring_stat>,
    _texts: Vec<CString>,
}

impl From<Stats> for swimring_stats {
    fn from(source: Stats) -> swimring_stats {
        let mut texts = Vec::new();
        let mut keep = |text: &str| texts.push_mut(c_string(text)).as_ptr();
        let row = |row: &crate::Stat| swimring_stat {
            name: keep(row.name),
            label_name: row.label.as_ref().map_or(ptr::null(), |(name, _)| keep(name)),
            label: row.label.as_ref().map_or(ptr::null(), |(_, value)| keep(value)),
            value: row.value,
            is_counter: row.is_counter,
            reserved: [0; 4],
        };
        swimring_stats { rows: source.rows().iter().map(row).collect(), source, _texts: texts }
    }
}

/// Reads a node's figures.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_stats_new(
    node: Option<&swimring_node>,
    stats: Option<&mut MaybeUninit<Box<swimring_stats>>>,
) -> swimring_status {
    with(node, |node| {
        required(stats, "stats").map(|out| _ = out.write(Box::new(node.stats().into())))
    })
}

/// Frees figures.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_stats_free(stats: Option<Box<swimring_stats>>) {
    free(stats);
}

/// Row `index`, counted from 0, or null past the last.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_stats_at(
    stats: Option<&swimring_stats>,
    index: usize,
) -> Option<&swimring_stat> {
    stats?.rows.get(index)
}

/// The figure with this name and label, or 0 if there is none. A null `label` sums all of that name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_stats_get(
    stats: Option<&swimring_stats>,
    name: *const c_char,
    label: *const c_char,
) -> u64 {
    or(0, || {
        // SAFETY: the header's convention for text.
        let (name, text) = unsafe { (args::text(name, "name").ok()?, args::text(label, "label")) };
        let source = &stats?.source;
        if label.is_null() { source.get(name) } else { source.get_labeled(name, text.ok()?) }
    })
}

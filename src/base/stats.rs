//! A node's counters and gauges, as rows that any metrics system can take.

/// One figure.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stat {
    /// Its name, in `snake_case`.
    pub name: &'static str,
    /// What tells it from other rows of that name, such as `("reason", "malformed")`.
    pub label: Option<(&'static str, String)>,
    /// Its value.
    pub value: u64,
    /// Whether it only ever rises; otherwise it is a present level.
    pub is_counter: bool,
}

/// A node's figures at one moment. `docs/stats.md` lists them.
#[derive(Clone, Debug, Default)]
pub struct Stats(Vec<Stat>);

impl Stats {
    /// Every row. Rows of one name are adjacent.
    pub fn rows(&self) -> &[Stat] {
        &self.0
    }

    /// The sum of the rows of this name; `None` if there are none.
    pub fn get(&self, name: &str) -> Option<u64> {
        let rows = self.0.iter().filter(|row| row.name == name);
        rows.map(|row| row.value).reduce(u64::saturating_add)
    }

    /// The row of this name whose label has this value.
    pub fn get_labeled(&self, name: &str, label: &str) -> Option<u64> {
        let has_label = |row: &Stat| row.label.as_ref().is_some_and(|(_, value)| value == label);
        self.0.iter().find(|row| row.name == name && has_label(row)).map(|row| row.value)
    }

    pub(crate) fn counter(&mut self, name: &'static str, value: u64) -> &mut Stat {
        self.0.push_mut(Stat { name, label: None, value, is_counter: true })
    }

    pub(crate) fn gauge(&mut self, name: &'static str, value: usize) -> &mut Stat {
        self.0.push_mut(Stat { name, label: None, value: value as u64, is_counter: false })
    }
}

impl Stat {
    pub(crate) fn labeled(&mut self, key: &'static str, value: impl ToString) {
        self.label = Some((key, value.to_string()));
    }
}

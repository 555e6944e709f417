//! Lets a test switch off one safety rule, to show that the checks notice its absence.

/// Whether the named rule applies. Outside tests every rule does.
#[cfg(not(test))]
#[inline(always)]
pub(crate) fn keeps(_rule: &'static str) -> bool {
    true
}

#[cfg(test)]
thread_local!(static REMOVED: std::cell::Cell<&'static str> = const { std::cell::Cell::new("") });

#[cfg(test)]
pub(crate) fn keeps(rule: &'static str) -> bool {
    REMOVED.get() != rule
}

/// Runs `test` on this thread with one rule switched off.
#[cfg(test)]
pub(crate) fn without<T>(rule: &'static str, test: impl FnOnce() -> T) -> T {
    let before = REMOVED.replace(rule);
    let outcome = test();
    REMOVED.set(before);
    outcome
}

//! Many requests at once.

use std::collections::HashMap;
use std::time::Duration;

use swimring::{Answer, Event, Node, RequestId, Result};

/// The answers to so many requests fit a default socket buffer.
const IN_FLIGHT: usize = 48;

/// Starts a request for each item, and returns the results in the items' order.
pub fn ask_each<T>(
    node: &Node,
    items: &[T],
    start: impl Fn(&T) -> Result<RequestId>,
) -> Vec<Result<Answer>> {
    let (mut waiting, mut running) = (items.iter().enumerate(), HashMap::new());
    let mut results = Vec::with_capacity(items.len());
    while results.len() < items.len() {
        if running.len() < IN_FLIGHT
            && let Some((index, item)) = waiting.next()
        {
            match start(item) {
                Ok(request) => _ = running.insert(request, index),
                Err(error) => results.push((index, Err(error))),
            }
        } else if let Some((_, Event::Completed(request))) = node.inbox().poll(Duration::MAX) {
            results.extend(running.remove(&request).map(|index| (index, node.wait(request))));
        }
    }
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

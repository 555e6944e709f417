//! `/metrics` in Prometheus's text format, and `/health` and `/ready` for probes.

use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use swimring::{Node, Stats};

use super::health::{self, Health};

/// More clients than this wait in the listener's backlog.
const WORKERS: usize = 4;
const MAX_REQUEST_SIZE: u64 = 8192;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns the address that it listens on.
pub fn serve(listener: &TcpListener, node: Arc<Node>, health: Arc<Health>) -> Result<SocketAddr> {
    for _ in 0..WORKERS {
        let (listener, node, health) = (listener.try_clone()?, node.clone(), health.clone());
        thread::spawn(move || {
            loop {
                match listener.accept() {
                    Ok((client, _)) => _ = answer(&client, &node, &health),
                    // Out of descriptors, which trying again at once will not cure.
                    Err(_) => thread::sleep(CLIENT_TIMEOUT),
                }
            }
        });
    }
    Ok(listener.local_addr()?)
}

fn answer(mut client: &TcpStream, node: &Node, health: &Health) -> io::Result<()> {
    client.set_read_timeout(Some(CLIENT_TIMEOUT))?;
    client.set_write_timeout(Some(CLIENT_TIMEOUT))?;
    let lines = BufReader::new(client.take(MAX_REQUEST_SIZE)).lines();
    let head = lines.take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let request = head.collect::<io::Result<Vec<_>>>()?.join(" ");
    let (status, body) = match request.split([' ', '?']).collect::<Vec<_>>()[..] {
        ["GET" | "HEAD", "/metrics", ..] => ("200 OK", render(&node.stats())),
        ["GET" | "HEAD", "/health", ..] => verdict(health.check_alive().map(|()| "healthy".into())),
        ["GET" | "HEAD", "/ready", ..] => verdict(health.check_ready()),
        _ => ("404 Not Found", "Try GET /metrics, /health or /ready\n".into()),
    };
    let content = if request.starts_with("HEAD ") { "" } else { &body };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n{content}",
        body.len()
    );
    client.write_all(response.as_bytes())
}

fn verdict(outcome: Result<String>) -> (&'static str, String) {
    let status = if outcome.is_ok() { "200 OK" } else { "503 Service Unavailable" };
    (status, health::describe(outcome) + "\n")
}

fn render(stats: &Stats) -> String {
    // The format wants each name's rows together, under one TYPE line.
    let mut rows: Vec<_> = stats.rows().iter().collect();
    rows.sort_by_key(|row| row.name);
    let mut text = String::new();
    for family in rows.chunk_by(|a, b| a.name == b.name) {
        let (kind, suffix) =
            if family[0].is_counter { ("counter", "_total") } else { ("gauge", "") };
        let name = format!("swimring_{}{suffix}", family[0].name);
        _ = writeln!(text, "# TYPE {name} {kind}");
        for row in family {
            let label = row.label.as_ref().map(|(key, value)| {
                let value = value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
                format!("{{{key}=\"{value}\"}}")
            });
            _ = writeln!(text, "{name}{} {}", label.unwrap_or_default(), row.value);
        }
    }
    text
}

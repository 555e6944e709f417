//! The node's stats over HTTP, in Prometheus's text format.

use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use swimring::{Node, Stats};

/// More clients than this wait in the listener's backlog.
const WORKERS: usize = 4;
const MAX_REQUEST_SIZE: u64 = 8192;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns the address that it listens on.
pub fn serve(addr: SocketAddr, node: Arc<Node>) -> Result<SocketAddr> {
    let listener = TcpListener::bind(addr).with_context(|| format!("serve metrics on {addr}"))?;
    for _ in 0..WORKERS {
        let (listener, node) = (listener.try_clone()?, node.clone());
        thread::spawn(move || {
            loop {
                match listener.accept() {
                    Ok((client, _)) => _ = answer(&client, &node),
                    // Out of descriptors, which trying again at once will not cure.
                    Err(_) => thread::sleep(CLIENT_TIMEOUT),
                }
            }
        });
    }
    Ok(listener.local_addr()?)
}

fn answer(mut client: &TcpStream, node: &Node) -> io::Result<()> {
    client.set_read_timeout(Some(CLIENT_TIMEOUT))?;
    client.set_write_timeout(Some(CLIENT_TIMEOUT))?;
    let lines = BufReader::new(client.take(MAX_REQUEST_SIZE)).lines();
    let head = lines.take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let request = head.collect::<io::Result<Vec<_>>>()?.join(" ");
    let (status, body) = match request.split([' ', '?']).collect::<Vec<_>>()[..] {
        ["GET", "/metrics", ..] => ("200 OK", render(&node.stats())),
        _ => ("404 Not Found", "Try GET /metrics\n".into()),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    );
    client.write_all(response.as_bytes())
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

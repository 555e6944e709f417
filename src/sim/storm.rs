//! Faults chosen by the seed.

use super::Cluster;

impl Cluster {
    /// Does one random thing to a random node or to the network, and says what it was.
    pub fn strike(&mut self) -> String {
        let size = self.hosts.len();
        let (id, other) = (self.random_below(size), self.random_below(size));
        let (runs, amount) = (self.running().contains(&id), other % 8);
        match self.random_below(12) {
            0 => {
                self.crash(id);
                format!("member {id} crashes")
            }
            1 => {
                self.vanish(id);
                format!("the host of member {id} falls silent")
            }
            2 if runs => {
                self.quit(id);
                format!("member {id} quits")
            }
            3 if runs => {
                self.pause(id);
                format!("member {id} is paused")
            }
            4 => {
                self.resume(id);
                format!("member {id} goes on, if it was paused")
            }
            5 => {
                self.restart(id);
                format!("member {id} restarts")
            }
            6 => {
                let generation = self.random_below(3) as u64;
                self.restart_with(id, |config| config.generation(generation));
                format!("member {id} restarts with its clock set back")
            }
            7 => {
                self.cut(id, other);
                format!("nothing gets from member {id} to member {other}")
            }
            8 => {
                self.partition(&[id, other]);
                format!("members {id} and {other} are cut off from the rest")
            }
            9 => {
                self.heal();
                (self.network.loss, self.network.duplication) = (amount as f64 / 20.0, 0.1);
                format!("every link is mended, but loses {}% and repeats 10%", amount * 5)
            }
            _ if runs => {
                let payload = vec![other as u8; amount * 170];
                self.with(id, |node| node.set_payload(&payload)).expect("it is below the limit");
                format!("member {id} sets a payload of {} bytes", payload.len())
            }
            _ => "nothing happens".into(),
        }
    }
}

//! Every fault at once, then a healthy network and one table.

use swimring::sim::seeds;
use swimring::{Algo, Codec, Mode};

use crate::*;

const SIZE: usize = 8;

#[test]
fn any_mix_of_faults_ends_in_one_quiet_table() {
    let key = |mode| Codec::new(Algo::Aes128, mode, &[1; 16]).unwrap();
    for seed in seeds(150) {
        let codec = [Codec::PLAIN, key(Mode::Cbc), key(Mode::Gcm)][seed as usize % 3].clone();
        let mut cluster = Cluster::converged(SIZE, seed, quick().codec(codec));
        cluster.clock_skew = secs(1000);
        cluster.network.delay = Duration::ZERO..=BEAT / 10;
        for _ in 0..40 {
            cluster.strike();
            let pause = cluster.random_below(300) as u32;
            cluster.run_for(BEAT * pause / 100);
        }
        cluster.heal();
        cluster.network.delay = Duration::ZERO..=BEAT / 50;
        (0..SIZE).for_each(|id| cluster.resume(id));
        if !cluster.running().contains(&0) {
            cluster.restart(0);
        }
        cluster.run_for(BEAT * 60);
        assert!(cluster.is_converged());
        assert!(bytes_per_member_beat(&mut cluster, BEAT, 20) < 400);
        assert!(cluster.is_converged());
    }
}

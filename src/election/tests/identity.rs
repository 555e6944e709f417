//! Every group ends up with exactly one id, however its first terms go.

use crate::election::group_id::Binding;
use crate::election::sim::{Chaos, LEASE, World, for_each_seed};
use crate::election::{GroupId, Message};

fn common_group(world: &mut World) -> GroupId {
    world.agree();
    world.run_for(LEASE * 3);
    let group = world.election(0).group().unwrap();
    for host in &world.hosts {
        assert_eq!(host.process.as_ref().unwrap().election.binding(), Binding::Bound(group));
    }
    group
}

#[test]
fn records_from_before_ids_get_one_id_through_any_faults() {
    for_each_seed(100, |seed| {
        let mut world: World = World::new(seed, 4, 3);
        let chaos = Chaos::new(&mut world);
        world.heal();
        world.run_for(LEASE * 5);
        for index in 0..4 {
            world.restart_after(index, LEASE / 10);
            let record = world.hosts[index].disk.iter_mut();
            record.for_each(|record| (record.group, record.binding) = (None, Binding::Unbound));
        }
        for _ in 0..15 {
            let span = chaos.strike(&mut world);
            world.run_for(span);
        }
        world.heal();
        world.run_for(LEASE * 10);
        assert!(common_group(&mut world).predates_ids());
    });
}

#[test]
fn an_id_that_was_never_committed_gives_way_to_the_next() {
    let mut world: World = World::new(1, 3, 3);
    world.filter = Box::new(|_, _, message| !matches!(message, Message::Chunk(_)));
    let proposal = |world: &World| world.hosts[0].disk.as_ref().and_then(|record| record.group);
    world.run_until(LEASE, |world| proposal(world).is_some());
    let lost = proposal(&world);
    world.restart_after(0, LEASE * 5);
    world.run_for(LEASE / 10);
    world.filter = Box::new(|_, _, _| true);
    world.run_for(LEASE * 6);
    assert_ne!(Some(common_group(&mut world)), lost);
}

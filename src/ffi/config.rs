//! Options, behind a handle so that a new one changes no layout.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use super::args::{self, required};
use super::status::{free, guard, swimring_status};
use crate::{Algo, Codec, Config, GcMode, Mode, Result, parse_uri};

/// The options of a new node, or the ones to change in a running one. One thread at a time.
pub struct swimring_config(pub(super) Config);

/// Applies a setter, or leaves the config as it was.
fn set(
    config: Option<&mut swimring_config>,
    change: impl FnOnce(Config) -> Result<Config>,
) -> swimring_status {
    guard(|| {
        let config = required(config, "config")?;
        let changed = change(config.0.clone())?;
        changed.check()?;
        config.0 = changed;
        Ok(())
    })
}

/// Makes a config with no options. A new member needs a UUID and a URI.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_config_new(
    config: Option<&mut MaybeUninit<Box<swimring_config>>>,
) -> swimring_status {
    guard(|| {
        required(config, "config")
            .map(|out| _ = out.write(Box::new(swimring_config(Config::new()))))
    })
}

/// Frees a config and wipes its keys. Nodes made from it keep their own.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_config_free(config: Option<Box<swimring_config>>) {
    free(config);
}

/// Gives each option that is not set its default, so that a running node ends up as if it had started
/// with this config. Its UUID, URI, codec, and overlay and client modes stay unless they are set.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_config_fill_defaults(
    config: Option<&mut swimring_config>,
) -> swimring_status {
    set(config, |config| Ok(config.with_defaults()))
}

/// Sets the node's identity. All zeros count as not given.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_config_set_uuid(
    config: Option<&mut swimring_config>,
    uuid: *const u8,
) -> swimring_status {
    // SAFETY: the header's convention for UUIDs.
    set(config, |config| Ok(config.uuid(unsafe { args::uuid(uuid) }?)))
}

/// Sets the address to bind, such as "127.0.0.1:3301" or "[fd00::2]:3301". Port 0 picks a free port,
/// and `[::]` serves both families. That and 0.0.0.0 need `swimring_config_set_advertise_uri`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_config_set_uri(
    config: Option<&mut swimring_config>,
    uri: *const c_char,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    set(config, |config| Ok(config.uri(parse_uri(unsafe { args::text(uri, "uri") }?)?)))
}

/// Sets the address that peers use, where it is not the bound one. A host name is looked up once,
/// by the call that takes this config, which waits for the resolver.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_config_set_advertise_uri(
    config: Option<&mut swimring_config>,
    uri: *const c_char,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    set(config, |config| Ok(config.advertise_uri(unsafe { args::text(uri, "uri") }?.parse()?)))
}

/// Sets where to find the cluster: `count` addresses or host names, each with a port.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_config_set_seeds(
    config: Option<&mut swimring_config>,
    seeds: *const *const c_char,
    count: usize,
) -> swimring_status {
    let seed = |index| {
        required((!seeds.is_null()).then_some(()), "seeds")?;
        // SAFETY: the caller passes `count` strings, by the header's convention for text.
        unsafe { args::text(*seeds.add(index), "a seed") }?.parse()
    };
    set(config, |config| Ok(config.seeds((0..count).map(seed).collect::<Result<Vec<_>>>()?)))
}

/// Names the cluster. Native members of different names never mix; "" is no name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_config_set_cluster(
    config: Option<&mut swimring_config>,
    name: *const c_char,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    set(config, |config| Ok(config.cluster(unsafe { args::text(name, "name") }?)))
}

/// Sets the generation of a new node. The default is the microseconds since the epoch.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_config_set_generation(
    config: Option<&mut swimring_config>,
    generation: u64,
) -> swimring_status {
    set(config, |config| Ok(config.generation(generation)))
}

/// Sets the time between probes; 1 by default.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_config_set_heartbeat_rate(
    config: Option<&mut swimring_config>,
    seconds: f64,
) -> swimring_status {
    set(config, |config| Ok(config.heartbeat_rate(args::duration(seconds, "heartbeat_rate")?)))
}

/// A silent member is suspected after two of these and dead after five. By default it is 1 for native
/// members, and 30 for stock ones and for those not heard from yet.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_config_set_ack_timeout(
    config: Option<&mut swimring_config>,
    seconds: f64,
) -> swimring_status {
    set(config, |config| Ok(config.ack_timeout(args::duration(seconds, "ack_timeout")?)))
}

/// Sets how long the host may go without polling the inbox before the node stops answering for it.
/// The default is `INFINITY`.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_config_set_stall_limit(
    config: Option<&mut swimring_config>,
    seconds: f64,
) -> swimring_status {
    set(config, |config| Ok(config.stall_limit(args::duration(seconds, "stall_limit")?)))
}

/// Sets whether dead members are dropped from the table; they are by default.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_config_set_gc_mode(
    config: Option<&mut swimring_config>,
    is_on: bool,
) -> swimring_status {
    set(config, |config| Ok(config.gc_mode(if is_on { GcMode::On } else { GcMode::Off })))
}

/// Sets whether a new node keeps no member table and knows only its Pastry peers; off by default.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_config_set_overlay(
    config: Option<&mut swimring_config>,
    is_on: bool,
) -> swimring_status {
    set(config, |config| Ok(config.overlay(is_on)))
}

/// Sets whether a new node is a client, which uses the cluster without being a member; off by
/// default. A client needs seeds, but no UUID or URI.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_config_set_client(
    config: Option<&mut swimring_config>,
    is_on: bool,
) -> swimring_status {
    set(config, |config| Ok(config.client(is_on)))
}

/// Sets the largest datagram to send, from 512 to the default of 1472.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_config_set_max_packet_size(
    config: Option<&mut swimring_config>,
    bytes: usize,
) -> swimring_status {
    set(config, |config| Ok(config.max_packet_size(bytes)))
}

/// `None` for the algorithm "none".
///
/// # Safety
/// The header's convention for text.
unsafe fn cipher(algo: *const c_char, mode: *const c_char) -> Result<Option<(Algo, Mode)>> {
    // SAFETY: the caller's promise.
    let (algo, mode) = unsafe {
        let mode = if mode.is_null() { "cbc" } else { args::text(mode, "mode")? };
        (args::text(algo, "algo")?, mode.parse()?)
    };
    let is_plain = algo.trim().eq_ignore_ascii_case("none");
    Ok(if is_plain { None } else { Some((algo.parse()?, mode)) })
}

/// # Safety
/// The header's conventions for text and bytes.
unsafe fn codec(
    algo: *const c_char,
    mode: *const c_char,
    key: *const u8,
    key_size: usize,
) -> Result<Codec> {
    // SAFETY: the caller's promise.
    let (cipher, key) = unsafe { (cipher(algo, mode)?, args::bytes(key, key_size, "key")?) };
    cipher.map_or(Ok(Codec::PLAIN), |(algo, mode)| Codec::new(algo, mode, key))
}

/// Checks only that `swimring_config_set_codec` knows these names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_codec_check_names(
    algo: *const c_char,
    mode: *const c_char,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    guard(|| unsafe { cipher(algo, mode) }.map(drop))
}

/// Sets how packets are encrypted, and empties the list of further codecs to accept.
/// `algo` is "none", "aes128", "aes192", "aes256" or "des". `mode` is "ecb", "cbc", "cfb", "ofb" or
/// "gcm"; null means "cbc".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_config_set_codec(
    config: Option<&mut swimring_config>,
    algo: *const c_char,
    mode: *const c_char,
    key: *const u8,
    key_size: usize,
) -> swimring_status {
    // SAFETY: the header's conventions for text and bytes.
    set(config, |config| Ok(config.codec(unsafe { codec(algo, mode, key, key_size) }?)))
}

/// Sets every codec from the text of a key file, as `swimring keygen` writes it: one a line, such as
/// "aes256-gcm:HEX" or "none". The first sends, and the rest are only accepted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_config_set_keys(
    config: Option<&mut swimring_config>,
    keys: *const c_char,
) -> swimring_status {
    set(config, |config| {
        // SAFETY: the header's conventions for text.
        Ok(config.codec(unsafe { args::text(keys, "keys") }?.parse::<crate::Keyring>()?))
    })
}

/// Also accepts packets under this codec, while a cluster changes keys. Call it after
/// `swimring_config_set_codec`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_config_accept_codec(
    config: Option<&mut swimring_config>,
    algo: *const c_char,
    mode: *const c_char,
    key: *const u8,
    key_size: usize,
) -> swimring_status {
    set(config, |config| {
        let unset = || crate::Error::invalid("set the codec that sends before those to accept");
        let keyring = config.keyring.clone().ok_or_else(unset)?;
        // SAFETY: the header's conventions for text and bytes.
        Ok(config.codec(keyring.accept(unsafe { codec(algo, mode, key, key_size) }?)?))
    })
}

//! A non-blocking UDP socket that sends and receives in batches, and reports ICMP errors.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::mem::{offset_of, size_of, zeroed};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::{io, ptr};

use libc::{c_int, iovec, mmsghdr, sockaddr_in, sockaddr_in6};
use socket2::{Domain, Type};

use crate::transport::{Outbox, Run};

pub(super) const BATCH: usize = 16;
/// Holds any datagram, or any run that the kernel has joined. Only what is used becomes resident.
const SLOT_SIZE: usize = 64 << 10;
/// Room for a thousand members to call at once. The kernel caps it, and charges only what is used.
const KERNEL_BUFFER: usize = 2 << 20;
/// A pending ICMP error fails the next send, whatever its destination, so a failed send is retried.
const SEND_TRIES: u32 = 3;
/// The most datagrams in one buffer for UDP segmentation offload (GSO).
const LONGEST_RUN: usize = 64;

thread_local! {
    /// One per thread and not per node, since a process may hold a thousand nodes.
    static RECEIVED: RefCell<Vec<u8>> = RefCell::new(vec![0; SLOT_SIZE * BATCH]);
}

/// Whether other sockets may have the same address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    Never,
    /// Only a socket that allows it when this one binds: the one that it replaces.
    DuringBind,
    /// Any number of sockets, which all get the address's broadcasts.
    Broadcast,
}

pub(super) struct Socket {
    inner: socket2::Socket,
    /// Before Linux 4.18 it is 1: such a kernel would send a run as one datagram.
    longest_run: usize,
}

/// The control message that gives the size of the datagrams in a buffer: a `u16` for the kernel to
/// split it (GSO), or a `c_int` where the kernel has joined them (GRO).
#[derive(Clone, Copy)]
#[repr(C)]
struct SegmentSize {
    header: libc::cmsghdr,
    size: [u8; size_of::<c_int>()],
}

/// An address of either family, which both forms state in their first field.
#[derive(Clone, Copy)]
#[repr(C)]
union RawAddr {
    v4: sockaddr_in,
    v6: sockaddr_in6,
}

/// The arguments of `sendmmsg` and `recvmmsg`.
struct Batch {
    addrs: [RawAddr; BATCH],
    buffers: [iovec; BATCH],
    headers: [mmsghdr; BATCH],
    segment_sizes: [SegmentSize; BATCH],
}

impl Batch {
    fn new() -> Batch {
        // SAFETY: these C structs hold only integers and raw pointers, for which zero is valid.
        unsafe { zeroed() }
    }

    /// Points the first `count` headers at the other fields. The batch must not move afterwards.
    fn link(&mut self, count: usize) -> *mut mmsghdr {
        let fields = self.addrs.iter_mut().zip(&mut self.buffers);
        for (mmsghdr { msg_hdr, .. }, (addr, buffer)) in
            self.headers.iter_mut().zip(fields).take(count)
        {
            msg_hdr.msg_name = ptr::from_mut(addr).cast();
            msg_hdr.msg_namelen = size_of::<RawAddr>() as _;
            (msg_hdr.msg_iov, msg_hdr.msg_iovlen) = (buffer, 1);
        }
        self.headers.as_mut_ptr()
    }

    /// The batch must not move afterwards.
    fn put(&mut self, index: usize, run: Run) {
        let Run { to, bytes, size } = run;
        self.addrs[index].set(to);
        self.buffers[index] = iovec { iov_base: bytes.as_ptr() as _, iov_len: bytes.len() };
        let (header, segment) = (&mut self.headers[index].msg_hdr, &mut self.segment_sizes[index]);
        (segment.header.cmsg_level, segment.header.cmsg_type) = (libc::SOL_UDP, libc::UDP_SEGMENT);
        segment.header.cmsg_len = (offset_of!(SegmentSize, size) + size_of::<u16>()) as _;
        segment.size[..size_of::<u16>()].copy_from_slice(&(size as u16).to_ne_bytes());
        header.msg_control = ptr::from_mut(segment).cast();
        // With a segment size, the kernel refuses a datagram that it would have to fragment.
        let is_segmented = size < bytes.len() || run.is_large();
        header.msg_controllen = if is_segmented { size_of::<SegmentSize>() as _ } else { 0 };
    }

    /// The datagrams that the kernel has put in the slot at `index`.
    fn datagrams<'a>(&self, index: usize, slot: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let (received, segment) = (&self.headers[index], &self.segment_sizes[index]);
        let bytes = &slot[..received.msg_len as usize];
        let kind = (segment.header.cmsg_level, segment.header.cmsg_type);
        let is_joined = kind == (libc::SOL_UDP, libc::UDP_GRO);
        let size = if is_joined { c_int::from_ne_bytes(segment.size) as usize } else { SLOT_SIZE };
        bytes.chunks(size.max(1)).chain(bytes.is_empty().then_some(bytes))
    }
}

impl Socket {
    pub fn bind(addr: SocketAddr, sharing: Sharing) -> io::Result<Socket> {
        let socket = open(addr)?;
        socket.set_reuse_address(sharing != Sharing::Never)?;
        // An interface that is down has its own address, but no broadcast address yet.
        socket.set_freebind_v4(sharing == Sharing::Broadcast)?;
        socket.set_recv_buffer_size(KERNEL_BUFFER)?;
        socket.set_send_buffer_size(KERNEL_BUFFER)?;
        set_option(&socket, libc::SOL_IP, libc::IP_RECVERR, 1)?;
        if addr.is_ipv6() {
            set_option(&socket, libc::SOL_IPV6, libc::IPV6_RECVERR, 1)?;
        }
        let has_gso = set_option(&socket, libc::SOL_UDP, libc::UDP_SEGMENT, 0).is_ok();
        // Before Linux 5.0 this fails, and datagrams come one by one.
        _ = set_option(&socket, libc::SOL_UDP, libc::UDP_GRO, 1);
        socket.bind(&addr.into())?;
        socket.set_reuse_address(sharing == Sharing::Broadcast)?;
        Ok(Socket { inner: socket, longest_run: if has_gso { LONGEST_RUN } else { 1 } })
    }

    /// Sets `SO_REUSEADDR`. Linux reads it only during a bind, of this socket or of another.
    pub fn set_shared(&self, is_shared: bool) -> io::Result<()> {
        self.inner.set_reuse_address(is_shared)
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.inner.local_addr()?.as_socket().ok_or(io::ErrorKind::Unsupported.into())
    }

    /// Hands over the datagrams of up to [`BATCH`] buffers, and returns how many buffers.
    pub fn receive(&self, mut handle: impl FnMut(SocketAddr, &[u8])) -> io::Result<usize> {
        RECEIVED.with_borrow_mut(|slots| {
            let mut batch = Batch::new();
            for (buffer, slot) in batch.buffers.iter_mut().zip(slots.chunks_mut(SLOT_SIZE)) {
                *buffer = iovec { iov_base: slot.as_mut_ptr().cast(), iov_len: SLOT_SIZE };
            }
            for (header, segment) in batch.headers.iter_mut().zip(&mut batch.segment_sizes) {
                header.msg_hdr.msg_control = ptr::from_mut(segment).cast();
                header.msg_hdr.msg_controllen = size_of::<SegmentSize>() as _;
            }
            let (fd, headers) = (self.inner.as_raw_fd(), batch.link(BATCH));
            // SAFETY: each header points at an address and a control message in `batch` and at a
            // whole slot, which are valid for writing until the call returns.
            let count =
                check(unsafe { libc::recvmmsg(fd, headers, BATCH as _, 0, ptr::null_mut()) })?;
            for (index, slot) in slots.chunks(SLOT_SIZE).enumerate().take(count) {
                let from = batch.addrs[index].get();
                batch.datagrams(index, slot).for_each(|datagram| handle(from, datagram));
            }
            Ok(count)
        })
    }

    /// Sends every datagram that can be sent without blocking, and reports the others. A large one
    /// that fails is no trouble: the link is trying its path, and takes the loss for the answer.
    pub fn send(&self, outbox: &Outbox, mut failed: impl FnMut(SocketAddr, io::Error)) {
        let mut failed = |run: Run, error| {
            if !run.is_large() {
                failed(run.to, error);
            }
        };
        let runs = outbox.runs(self.longest_run);
        self.send_runs(runs.filter(|run| self.longest_run > 1 || !run.is_large()), |run, error| {
            if run.size == run.bytes.len() {
                return failed(run, error);
            }
            // GSO fails on a path that needs IP fragments, and on some devices.
            let singles =
                run.bytes.chunks(run.size).map(|bytes| Run { bytes, size: bytes.len(), ..run });
            self.send_runs(singles, &mut failed);
        });
    }

    fn send_runs<'a>(
        &self,
        mut runs: impl Iterator<Item = Run<'a>> + Clone,
        mut failed: impl FnMut(Run<'a>, io::Error),
    ) {
        let (mut batch, mut overflow) = (Batch::new(), None);
        loop {
            let (in_batch, mut count) = (runs.clone(), 0);
            for run in runs.by_ref().take(BATCH) {
                batch.put(count, run);
                count += 1;
            }
            let (mut sent, mut tries) = (0, 0);
            while sent < count {
                let fd = overflow.as_ref().unwrap_or(&self.inner).as_raw_fd();
                let headers = batch.link(count).wrapping_add(sent);
                // SAFETY: headers `sent..count` point at addresses and segment sizes in `batch`, and at
                // datagrams that outlive this function. The kernel only reads those.
                match check(unsafe { libc::sendmmsg(fd, headers, (count - sent) as _, 0) }) {
                    Ok(more) => (sent, tries) = (sent + more, 0),
                    Err(error) if tries + 1 < SEND_TRIES => {
                        tries += 1;
                        if error.kind() == io::ErrorKind::WouldBlock {
                            overflow = self.open_overflow().ok();
                        }
                    }
                    Err(error) => {
                        failed(in_batch.clone().nth(sent).expect("it is in the batch"), error);
                        (sent, tries) = (sent + 1, 0);
                    }
                }
            }
            if count < BATCH {
                return;
            }
        }
    }

    /// A short-lived socket for what does not fit the send buffer. Datagrams that wait for ARP stay
    /// charged to that buffer for seconds, so a few absent hosts would block all the others. The
    /// kernel still bounds what waits for each host and device, and peers answer to the address in
    /// the packet, not to its source port.
    fn open_overflow(&self) -> io::Result<socket2::Socket> {
        let addr = SocketAddr::new(self.local_addr()?.ip(), 0);
        let socket = open(addr)?;
        socket.bind(&addr.into())?;
        Ok(socket)
    }

    /// Takes the next queued error, with the destination of the datagram that caused it.
    pub fn take_error(&self) -> Option<(SocketAddr, io::ErrorKind)> {
        let (mut batch, mut control) = (Batch::new(), [0u64; 16]);
        batch.link(1);
        let header = &mut batch.headers[0].msg_hdr;
        (header.msg_control, header.msg_controllen) =
            (control.as_mut_ptr().cast(), size_of_val(&control) as _);
        // SAFETY: the header points at `batch`'s first address, at an empty buffer and at `control`,
        // which is aligned for a `cmsghdr`. A message of either level and type holds a
        // `sock_extended_err`, and `control` has room for it.
        let errno = unsafe {
            check(libc::recvmsg(self.inner.as_raw_fd(), header, libc::MSG_ERRQUEUE) as c_int)
                .ok()?;
            libc::CMSG_FIRSTHDR(header).as_ref().and_then(|message| {
                let error =
                    libc::CMSG_DATA(header.msg_control.cast()).cast::<libc::sock_extended_err>();
                [(libc::SOL_IP, libc::IP_RECVERR), (libc::SOL_IPV6, libc::IPV6_RECVERR)]
                    .contains(&(message.cmsg_level, message.cmsg_type))
                    .then(|| error.read_unaligned().ee_errno as c_int)
            })
        };
        let kind = |errno| io::Error::from_raw_os_error(errno).kind();
        Some((batch.addrs[0].get(), errno.map_or(io::ErrorKind::Other, kind)))
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner.as_fd()
    }
}

/// A socket that can be bound to `addr`. On `[::]` it serves IPv4 too, whatever the host's default.
pub(super) fn open(addr: SocketAddr) -> io::Result<socket2::Socket> {
    let socket = socket2::Socket::new(Domain::for_address(addr), Type::DGRAM.nonblocking(), None)?;
    if addr.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_broadcast(true)?;
    Ok(socket)
}

fn set_option(socket: &socket2::Socket, level: c_int, name: c_int, value: c_int) -> io::Result<()> {
    let (value, size) = (ptr::from_ref(&value).cast(), size_of::<c_int>() as _);
    // SAFETY: `value` points at `size` bytes of this function's argument.
    check(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, value, size) }).map(drop)
}

fn check(result: c_int) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

impl RawAddr {
    /// Linux takes a `sockaddr_in` as the destination on a dual-stack socket too.
    fn set(&mut self, addr: SocketAddr) {
        let port = addr.port().to_be();
        match addr.ip() {
            IpAddr::V4(ip) => {
                self.v4 = sockaddr_in {
                    sin_family: libc::AF_INET as _,
                    sin_port: port,
                    sin_addr: libc::in_addr { s_addr: ip.to_bits().to_be() },
                    sin_zero: [0; 8],
                }
            }
            IpAddr::V6(ip) => {
                self.v6 = sockaddr_in6 {
                    sin6_family: libc::AF_INET6 as _,
                    sin6_port: port,
                    sin6_flowinfo: 0,
                    sin6_addr: libc::in6_addr { s6_addr: ip.octets() },
                    sin6_scope_id: 0,
                }
            }
        }
    }

    /// A dual-stack socket reports an IPv4 peer as `::ffff:a.b.c.d`, which becomes IPv4 here.
    fn get(&self) -> SocketAddr {
        // SAFETY: both forms hold only integers, and a `Batch` starts with every byte zeroed.
        let (v4, v6) = unsafe { (self.v4, self.v6) };
        let ip = match c_int::from(v4.sin_family) {
            libc::AF_INET6 => IpAddr::from(v6.sin6_addr.s6_addr).to_canonical(),
            _ => Ipv4Addr::from_bits(u32::from_be(v4.sin_addr.s_addr)).into(),
        };
        SocketAddr::new(ip, u16::from_be(v4.sin_port))
    }
}

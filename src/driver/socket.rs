//! A non-blocking UDP socket that sends and receives in batches, and reports ICMP errors.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::mem::{offset_of, size_of, zeroed};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::{io, ptr};

use libc::{c_int, iovec, mmsghdr, sockaddr_in, sockaddr_in6};
use socket2::{Domain, Type};

use crate::limits::MAX_PACKET_SIZE;
use crate::transport::{Outbox, Run};

pub(super) const BATCH: usize = 32;
/// One byte more than any valid datagram, so that a longer one shows.
const SLOT_SIZE: usize = MAX_PACKET_SIZE + 1;
/// Room for a thousand members to call at once. The kernel caps it, and charges only what is used.
const KERNEL_BUFFER: usize = 2 << 20;
/// A pending ICMP error fails the next send, whatever its destination, so a failed send is retried.
const SEND_TRIES: u32 = 3;
/// The most datagrams in one buffer for UDP segmentation offload (GSO), which must fit in 64 KiB.
const LONGEST_RUN: usize = 44;

thread_local! {
    /// One per thread and not per node, since a process may hold a thousand nodes.
    static RECEIVED: RefCell<Vec<[u8; SLOT_SIZE]>> = RefCell::new(vec![[0; SLOT_SIZE]; BATCH]);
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

/// The control message that has the kernel split a buffer into datagrams of `size` bytes.
#[derive(Clone, Copy)]
#[repr(C)]
struct SegmentSize {
    header: libc::cmsghdr,
    size: u16,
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
    fn put(&mut self, index: usize, Run { to, bytes, size }: Run) {
        self.addrs[index].set(to);
        self.buffers[index] = iovec { iov_base: bytes.as_ptr() as _, iov_len: bytes.len() };
        let (header, segment) = (&mut self.headers[index].msg_hdr, &mut self.segment_sizes[index]);
        (segment.header.cmsg_level, segment.header.cmsg_type) = (libc::SOL_UDP, libc::UDP_SEGMENT);
        (segment.header.cmsg_len, segment.size) =
            ((offset_of!(SegmentSize, size) + size_of::<u16>()) as _, size as _);
        header.msg_control = ptr::from_mut(segment).cast();
        header.msg_controllen = if size < bytes.len() { size_of::<SegmentSize>() as _ } else { 0 };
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

    /// Hands over up to [`BATCH`] datagrams, and returns how many.
    pub fn receive(&self, mut handle: impl FnMut(SocketAddr, &[u8])) -> io::Result<usize> {
        RECEIVED.with_borrow_mut(|slots| {
            let mut batch = Batch::new();
            for (buffer, slot) in batch.buffers.iter_mut().zip(&mut *slots) {
                *buffer = iovec { iov_base: slot.as_mut_ptr().cast(), iov_len: SLOT_SIZE };
            }
            let (fd, headers) = (self.inner.as_raw_fd(), batch.link(BATCH));
            // SAFETY: each header points at an address in `batch` and at a whole slot, which are
            // direct for writing until the call returns.
            let count =
                check(unsafe { libc::recvmmsg(fd, headers, BATCH as _, 0, ptr::null_mut()) })?;
            for (index, slot) in slots.iter().enumerate().take(count) {
                handle(batch.addrs[index].get(), &slot[..batch.headers[index].msg_len as usize]);
            }
            Ok(count)
        })
    }

    /// Sends every datagram that can be sent without blocking, and reports the others.
    pub fn send(&self, outbox: &Outbox, mut failed: impl FnMut(SocketAddr, io::Error)) {
        self.send_runs(outbox.runs(self.longest_run), |run, error| {
            if run.size == run.bytes.len() {
                return failed(run.to, error);
            }
            // GSO fails on a path that needs IP fragments, and on some devices.
            let singles = run.bytes.chunks(run.size).map(|bytes| Run { bytes, ..run });
            self.send_runs(singles, |single, error| failed(single.to, error));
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

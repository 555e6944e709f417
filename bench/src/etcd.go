// The peer of rings, locks and the map: a client on each member of a three-member etcd.
// Usage: etcd contended|fresh|map. A put counts as a ticket, since its revision is unique.
package main

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"

	"go.etcd.io/etcd/clientv3"
	"go.etcd.io/etcd/clientv3/concurrency"
)

func main() {
	ctx, value := context.Background(), string(make([]byte, 100))
	var tickets, locks, fresh, puts, gets []func(int)
	var names atomic.Int64
	for member := 1; member <= 3; member++ {
		client, err := clientv3.NewFromURL(fmt.Sprintf("127.0.0.%d:2379", member))
		check(err)
		session, err := concurrency.NewSession(client)
		check(err)
		mutex := concurrency.NewMutex(session, "/lock")
		tickets = append(tickets, func(int) { _, err := client.Put(ctx, "/ticket", ""); check(err) })
		locks = append(locks, func(int) { check(mutex.Lock(ctx)); check(mutex.Unlock(ctx)) })
		fresh = append(fresh, func(int) {
			mutex := concurrency.NewMutex(session, fmt.Sprint("/order-", names.Add(1)))
			check(mutex.Lock(ctx))
			check(mutex.Unlock(ctx))
		})
		puts = append(puts, func(n int) { _, err := client.Put(ctx, fmt.Sprint("/key-", n), value); check(err) })
		gets = append(gets, func(n int) { _, err := client.Get(ctx, fmt.Sprint("/key-", n)); check(err) })
	}
	if os.Args[1] == "contended" {
		measure("puts", 1, tickets)
		measure("locks", 1, locks)
		return
	}
	for _, window := range []int{1, 256} {
		if os.Args[1] == "fresh" {
			measure(fmt.Sprint("fresh-", window), window, fresh)
		} else {
			measure(fmt.Sprint("put-100-", window), window, puts)
			measure(fmt.Sprint("get-100-", window), window, gets)
		}
	}
}

// The peer of the ring and lock benchmarks: a client on each member of a three-member etcd.
// Usage: ring_etcd contended|fresh.
// It prints the lines that ring.c does. A put counts as a ticket, since its revision is unique.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/clientv3"
	"go.etcd.io/etcd/clientv3/concurrency"
)

const span = 2 * time.Second

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func repeat(step func(), results chan<- []time.Duration) {
	var waits []time.Duration
	for end := time.Now().Add(span); time.Now().Before(end); {
		since := time.Now()
		step()
		waits = append(waits, time.Since(since))
	}
	results <- waits
}

func measure(phase string, steps []func()) {
	results, out := make(chan []time.Duration), bufio.NewWriter(os.Stdout)
	for _, step := range steps {
		go repeat(step, results)
	}
	for range steps {
		waits := <-results
		fmt.Fprintln(out, phase, "rate", float64(len(waits))/span.Seconds())
		for _, wait := range waits {
			fmt.Fprintln(out, phase, "wait", wait.Microseconds())
		}
	}
	check(out.Flush())
}

func main() {
	ctx := context.Background()
	var puts, locks, fresh []func()
	var names atomic.Int64
	for member := 1; member <= 3; member++ {
		client, err := clientv3.NewFromURL(fmt.Sprintf("127.0.0.%d:2379", member))
		check(err)
		session, err := concurrency.NewSession(client)
		check(err)
		mutex := concurrency.NewMutex(session, "/lock")
		puts = append(puts, func() { _, err := client.Put(ctx, "/ticket", ""); check(err) })
		locks = append(locks, func() { check(mutex.Lock(ctx)); check(mutex.Unlock(ctx)) })
		fresh = append(fresh, func() {
			mutex := concurrency.NewMutex(session, fmt.Sprint("/order-", names.Add(1)))
			check(mutex.Lock(ctx))
			check(mutex.Unlock(ctx))
		})
	}
	if os.Args[1] == "contended" {
		measure("puts", puts)
		measure("locks", locks)
		return
	}
	measure("fresh-1", fresh)
	var many []func()
	for i := 0; i < 256; i++ {
		many = append(many, fresh...)
	}
	measure("fresh-256", many)
}

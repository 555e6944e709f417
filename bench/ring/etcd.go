// The peer of the ring benchmark: one contending client on each member of a three-member etcd.
// A put's revision is etcd's cheapest cluster-wide counter, and far cheaper than its lock.
package main

import (
	"context"
	"fmt"
	"log"
	"sort"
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

// Runs each step in a loop of its own, and prints the joint rate and the waits in microseconds.
func measure(name string, steps []func()) {
	results, end := make(chan []float64), time.Now().Add(span)
	for _, step := range steps {
		go func(step func()) {
			var waits []float64
			for start := time.Now(); start.Before(end); start = time.Now() {
				step()
				waits = append(waits, time.Since(start).Seconds()*1e6)
			}
			results <- waits
		}(step)
	}
	var all []float64
	for range steps {
		all = append(all, <-results...)
	}
	sort.Float64s(all)
	fmt.Println(name, float64(len(all))/span.Seconds(), all[len(all)/2], all[len(all)*99/100])
}

func main() {
	ctx := context.Background()
	var puts, locks []func()
	for member := 1; member <= 3; member++ {
		client, err := clientv3.NewFromURL(fmt.Sprintf("127.0.0.%d:2379", member))
		check(err)
		session, err := concurrency.NewSession(client)
		check(err)
		mutex := concurrency.NewMutex(session, "/lock")
		puts = append(puts, func() { _, err := client.Put(ctx, "/ticket", ""); check(err) })
		locks = append(locks, func() { check(mutex.Lock(ctx)); check(mutex.Unlock(ctx)) })
	}
	measure("puts", puts)
	measure("locks", locks)
}

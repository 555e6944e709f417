// A peer of channels: a client on each of three NATS servers publishes to one stream with three
// replicas, and reads all of it.
package main

import (
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

func main() {
	var publishers []func(int)
	message, stream := make([]byte, 100), &nats.StreamConfig{Name: "bench", Replicas: 3}
	for server := 1; server <= 3; server++ {
		connection, err := nats.Connect(fmt.Sprintf("127.0.0.%d", server), nats.RetryOnFailedConnect(true))
		check(err)
		client, err := connection.JetStream()
		check(err)
		// These fail until the servers, and then the stream, have a leader.
		for tries := 0; tries < 30; tries++ {
			client.AddStream(stream, nats.MaxWait(time.Second))
			if _, err = client.Publish(stream.Name, message); err == nil {
				break
			}
			time.Sleep(200 * time.Millisecond)
		}
		check(err)
		_, err = client.Subscribe(stream.Name, func(*nats.Msg) {}, nats.OrderedConsumer())
		check(err)
		publishers = append(publishers, func(int) { _, err := client.Publish(stream.Name, message); check(err) })
	}
	for _, window := range []int{1, 256} {
		measure(fmt.Sprint("publish-100-", window), window, publishers)
	}
}

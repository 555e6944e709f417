// What the Go peers share. They print the lines that the C benchmarks do.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"time"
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

// measure runs `window` callers of each step side by side.
func measure(phase string, window int, steps []func(caller int)) {
	results, out := make(chan []time.Duration), bufio.NewWriter(os.Stdout)
	for caller := 0; caller < window*len(steps); caller++ {
		caller := caller
		go repeat(func() { steps[caller%len(steps)](caller) }, results)
	}
	for i := 0; i < window*len(steps); i++ {
		waits := <-results
		fmt.Fprintln(out, phase, "rate", float64(len(waits))/span.Seconds())
		for _, wait := range waits {
			fmt.Fprintln(out, phase, "wait", wait.Microseconds())
		}
	}
	check(out.Flush())
}

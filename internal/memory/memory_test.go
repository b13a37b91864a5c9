package memory_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/amend/amend/internal/memory"
)

func TestLargeWorkLeavesRoomForSmallAndAllIsGivenBack(t *testing.T) {
	budget := &memory.Budget{Size: 8 << 20}
	large, releaseLarge := budget.Open(t.Context())
	small, _ := budget.Open(t.Context())
	if memory.Charge(large, 6<<20) != nil || !errors.Is(memory.Charge(large, 1), memory.ErrFull) || memory.Charge(small, 100<<10) != nil {
		t.Fatal("large work should get three quarters, and small work the rest")
	}
	releaseLarge()
	if _, err := io.ReadAll(memory.Reader(small, io.NopCloser(bytes.NewReader(make([]byte, 2<<20))), 4)); !errors.Is(err, memory.ErrFull) {
		t.Errorf("reading too much gave %v", err)
	}
}

func TestChunksShrinkToWhatFits(t *testing.T) {
	ctx, _ := (&memory.Budget{Size: 4 << 20}).Open(t.Context())
	var chunks [][]int
	err := memory.InChunks(ctx, []int{1, 2, 3, 4, 5}, 100, func(chunk []int) error {
		if err := memory.Charge(ctx, len(chunk)<<20); err != nil {
			return err
		}
		chunks = append(chunks, chunk)
		return nil
	})
	if err != nil || fmt.Sprint(chunks) != "[[1 2] [3 4 5]]" {
		t.Errorf("got %v, %v", chunks, err)
	}
}

func TestQueuedWorkAlwaysEndsEvenIfEachIsTooLarge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which fails on a deadlock
		budget := &memory.Budget{Size: 4 << 20, Queues: true}
		var all sync.WaitGroup
		var pastTheLimit atomic.Int32
		for range 20 {
			all.Go(func() {
				ctx, release := budget.Open(t.Context())
				defer release()
				for range 10 {
					if time.Sleep(time.Millisecond); memory.Charge(ctx, 1<<20) != nil {
						t.Error("a charge failed")
					}
				}
				defer pastTheLimit.Add(-1)
				if pastTheLimit.Add(1) > 1 {
					t.Error("two are past the limit at once")
				}
				time.Sleep(time.Second)
			})
		}
		all.Wait()
	})
}

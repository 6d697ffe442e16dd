package apitest

import (
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/xnic-net/xnic"
)

// promises holds the tests that speak only of what a caller may rely on, and not of packets.
// Long ones that only fill the message layer's own tables are left out.
var promises = []func(*testing.T){
	TestSteadyStateDoesNotAllocate, TestSleepingDoesNotAllocate, TestMissedDeadlineDoesNotAllocate,
	TestCanceledReceiveConsumesNothing, TestCanceledSendIsWithdrawn, TestCancelAfterCompletionChangesNothing,
	TestRecvCancelsWhenItsContextEnds, TestSendCancelsWhenItsContextEnds, TestAbandonedReceiveSwallowsItsMessage,
	TestAbandonedReceiveEndsWithItsPeer, TestAbandonedSendIsCanceled, TestProbeLeavesTheMessage,
	TestClaimSetsTheMessageAside, TestAbandonedClaimDropsItsMessage, TestSendCanceledAfterItsClaim,
	TestZeroClaimIsInvalid, TestCloseDeliversSendsThatFoundNoCredit, TestBothSidesCloseAtOnce,
	TestCloseWakesBlockedCallers, TestEveryKindOfCallAtOnce, TestServerNeedsNoAccept,
	TestConnectingAgainGivesTheSamePeer, TestAddPeerLeavesFailureToTheFirstUse, TestRestartedPeerGetsANewNumber,
	TestFlushWaitsForTheReceiveOfALargeMessage, TestFlushAllPeers, TestFlushAfterThePeerTookEverythingAndLeft,
	TestMaxPeers, TestMaxMessageSize, TestMaxUnexpectedNeverDeadlocks, TestSmallestMaxUnexpected,
	TestLoansMixWithOtherMessages, TestReceivedLoanCanBeSentOn, TestEndedLoanTouchesNoOther,
	TestReceiveThatIsGivenUpKeepsNoLoan, TestLoansDoNotAllocate, TestMessagesMatchInTheOrderSent,
	TestReceivesMatchInTheOrderPosted, TestMaskIgnoresOnlyItsBits,
	TestEnvelopeArrivesWhole, TestReceiveNamesItsPeer, TestMessageWaitsForItsReceive, TestTruncation,
	TestLongBufferKeepsItsTail, TestBytes, TestBlockingSenderIsSlowedToItsReceiver,
	TestClientsThatComeAndGoCostNoLastingMemory,
	TestMessagesThatFindNoCreditKeepEveryByte, TestPeerThatSaysGoodbye, TestEvict,
	TestEvictDropsWhatADepartedPeerLeft, TestOnPeerSeesArrivalsAndDepartures, TestOnPeerMayBlockAndCallTheEndpoint,
	TestHeldMessagesNeedNoFurtherCall, TestPeerThatMakesNoCallsStillAnswers, TestManyGoroutinesShareAnEndpoint,
	TestEachContextWakesOnlyItsOwnWaiter, TestPutAndGetMoveExactlyTheirBytes, TestRefusedAccessChangesNoByte,
	TestBadRegistration, TestAccessesDoNotAllocate, TestMessagesOrderAccesses, TestAtomicsReturnWhatTheWordHeld,
	TestAtomicsMixWithSyncAtomic, TestEndedWaitLeavesTheRequestPending, TestCompletionBeatsAnExpiredContext,
	TestWaitUntilNeverReturnsEarly, TestWaitUntilTheFarFuture, TestZeroRequestIsDone, TestStaleRequestTouchesNoOther,
	TestOneOfTwoWaitersGetsTheResult, TestAnotherGoroutineEndsAWait, TestTestSeesATransferThrough,
	TestWaitAllCollectsEveryResult, TestWaitAllLeavesWhatRemains, TestWaitAllReportsItsContextBesideAFailure,
	TestWaitAny, TestWaitAnyRefusesTwoEndpoints, TestPollReturnsResultsInTheOrderFinished,
	TestACallWithAnEndedContextDoesNothing, TestARecvThatTimesOutFinishesItsMessage, TestAFlooderTakesTurnsWithOthers,
	TestBacklogShowsAPeerThatHasStoppedReading, TestDepartedPeersLeaveThePoolToLiveOnes,
	TestNotifiedRequest,
}

// unmanaged holds those that need other addresses or protections than one manager serves,
// or that would count its descriptors.
var unmanaged = []func(*testing.T){TestCloseLeavesNothingBehind, TestIPv6, TestSizeDecidesClass}

// TestOtherWays checks the promises again on the other ways between two endpoints.
func TestOtherWays(t *testing.T) {
	for _, way := range []string{"SharedMemory", "TwoManagers", "HalfManaged"} {
		t.Run(way, func(t *testing.T) {
			managers.Store(way, [2]*testManager{startManager(t), startManager(t)})
			tests := promises
			if way == "SharedMemory" {
				tests = slices.Concat(promises, unmanaged)
			}
			for _, test := range tests {
				name := path.Ext(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name())
				t.Run(strings.TrimPrefix(name, ".Test"), test)
			}
		})
	}
}

// briefly returns a count that is smaller on the other ways, which repeat each test thrice.
func briefly(t *testing.T, count int) int {
	if strings.HasPrefix(t.Name(), "TestOtherWays/") {
		return count / 5
	}
	return count
}

// opened counts the endpoints of TestOtherWays, so that the two of a pair can differ.
var opened atomic.Int64

// withWay fills in the device that the name of a test calls for, if config has none.
func withWay(t *testing.T, config xnic.Config) xnic.Config {
	if config.Device != "" {
		return config
	}
	way, second := strings.Split(t.Name()+"//", "/")[1], opened.Add(1)%2 == 0
	switch {
	case way == "SharedMemory":
		config.Device = xnic.DeviceAuto
	case way == "TwoManagers" && second:
		return sharedManager(t, 1).client(config)
	case way == "TwoManagers" || way == "HalfManaged" && second:
		return sharedManager(t, 0).client(config)
	default:
		config.Device = xnic.DeviceUDP
	}
	return config
}

// managers holds those of each way, for as long as its tests run.
var managers sync.Map

func sharedManager(t *testing.T, i int) *testManager {
	both, _ := managers.Load(strings.Split(t.Name(), "/")[1])
	return both.([2]*testManager)[i]
}

package engine

import (
	"reflect"
	"strings"
)

// grpcVerdicts is indexed by gRPC's status codes, whose numbers the protocol fixes.
var grpcVerdicts = [...]Verdict{
	1:  {Status: StatusCanceled},                        // Canceled
	2:  {Status: StatusError, Reason: ReasonServer},     // Unknown: the handler returned a plain error
	3:  {Status: StatusError, Reason: ReasonBadRequest}, // InvalidArgument
	4:  {Status: StatusTimeout},                         // DeadlineExceeded
	5:  {Status: StatusError, Reason: ReasonBadRequest}, // NotFound
	7:  {Status: StatusBlocked},                         // PermissionDenied
	8:  {Status: StatusRateLimited},                     // ResourceExhausted
	11: {Status: StatusError, Reason: ReasonBadRequest}, // OutOfRange
	12: {Status: StatusError, Reason: ReasonServer},     // Unimplemented
	13: {Status: StatusError, Reason: ReasonServer},     // Internal
	14: {Status: StatusError, Reason: ReasonNetwork},    // Unavailable
	15: {Status: StatusError, Reason: ReasonServer},     // DataLoss
	16: {Status: StatusError, Reason: ReasonAuth},       // Unauthenticated
}

// judgeGRPC reads err.GRPCStatus().Code(). No interface can name those methods
// without linking gRPC, so it finds them by reflection. Their names are
// constants, which lets the linker still drop a program's unused methods.
// For any other error, or a code that says nothing, it returns the zero Verdict.
func judgeGRPC(err error) Verdict {
	status := get(reflect.ValueOf(err).MethodByName("GRPCStatus"))
	if !status.IsValid() {
		return Verdict{}
	}
	code := get(status.MethodByName("Code"))
	if !code.CanUint() || code.Uint() >= uint64(len(grpcVerdicts)) {
		return Verdict{}
	}
	v := grpcVerdicts[code.Uint()]
	if v.Status == StatusRateLimited && tooLarge(get(status.MethodByName("Message"))) {
		return Verdict{Status: StatusError, Reason: ReasonBadRequest}
	}
	return v
}

// tooLarge recognises the ResourceExhausted that gRPC itself gives for a message
// over its size limit. The first phrase is Go's and C's, and the second Java's.
func tooLarge(message reflect.Value) bool {
	text := message.String()
	return strings.Contains(text, "larger than max") || strings.Contains(text, "exceeds maximum size")
}

// get calls a method that takes nothing and returns one value. For anything else
// it returns the zero Value.
func get(method reflect.Value) reflect.Value {
	if !method.IsValid() || method.Type().NumIn() != 0 || method.Type().NumOut() != 1 {
		return reflect.Value{}
	}
	return method.Call(nil)[0]
}

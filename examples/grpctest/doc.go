// Package grpctest checks otelsearch's verdicts against a real gRPC server. It is
// in this module so that gRPC stays out of the library's.
package grpctest

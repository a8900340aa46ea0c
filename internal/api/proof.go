package api

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net"
	"net/http/httptrace"
)

// Proof is the answer to GET /api/v1/proof.
type Proof struct {
	Proof string `json:"proof"`
}

// ProofOf returns a value that only a server with the token can work out. The value depends on the listener's address,
// so that a program on another port cannot get it by passing the question on to the real gputld.
func ProofOf(token string, listener net.Addr, nonce string) Proof {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(listener.String() + " " + nonce))
	return Proof{Proof: hex.EncodeToString(mac.Sum(nil))}
}

// provenToken returns the one of LocalTokens that the server proves to have, or "".
func (c *Client) provenToken(ctx context.Context) string {
	if len(c.LocalTokens) == 0 {
		return ""
	}
	var listener net.Addr
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) { listener = info.Conn.RemoteAddr() },
	})
	nonce := rand.Text()
	var proof Proof
	if err := c.Get(ctx, "proof?nonce="+nonce, &proof); err != nil {
		// The caller's request then goes without a token, and the answer to that says what is wrong.
		return ""
	}
	for _, token := range c.LocalTokens {
		expected := ProofOf(token, listener, nonce)
		if hmac.Equal([]byte(proof.Proof), []byte(expected.Proof)) {
			return token
		}
	}
	return ""
}

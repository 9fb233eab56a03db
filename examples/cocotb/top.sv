// The encoder and scrambler of examples/verilator as one transmitter. A word's block comes out one clock later.
module top (
    input logic clock,
    input logic reset,
    input logic [7:0] txc,
    input logic [63:0] txd,
    output logic [1:0] header,
    output logic [63:0] payload
);
  logic [63:0] plain;
  encoder encoder (.clock, .reset, .txc, .txd, .header, .payload(plain));
  scrambler scrambler (.clock, .reset, .plain, .scrambled(payload));
endmodule

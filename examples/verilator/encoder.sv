// A Clause 49 64b/66b encoder with its sequence machine: a word in, and its block out one clock later.
module encoder (
    input logic clock,
    input logic reset,
    input logic [7:0] txc,
    input logic [63:0] txd,
    output logic [1:0] header,  // bit 0 is sent first
    output logic [63:0] payload
);
  localparam logic [7:0] START = 8'hfb, TERMINATE = 8'hfd, ERROR = 8'hfe, SEQUENCE = 8'h9c, SIGNAL = 8'h5c;
  localparam logic [1:0] DATA_HEADER = 2'b10, CONTROL_HEADER = 2'b01;
  localparam logic [63:0] ERROR_PAYLOAD = {{8{7'h1e}}, 8'h1e};
  localparam logic [63:0] TERMINATE_TYPES = 64'hff_e1_d2_cc_b4_aa_99_87;  // by lane

  typedef enum {CONTROLS, STARTS, DATA, TERMINATES, INVALID} kind_t;
  typedef enum {BETWEEN_FRAMES, IN_FRAME, IN_ERROR} state_t;

  // The 7-bit code of a control character, under a bit that says that it has one.
  function automatic logic [7:0] control_code(logic [7:0] character);
    case (character)
      8'h07:   return {1'b1, 7'h00};
      8'h06:   return {1'b1, 7'h06};
      ERROR:   return {1'b1, 7'h1e};
      8'h1c:   return {1'b1, 7'h2d};
      8'h3c:   return {1'b1, 7'h33};
      8'h7c:   return {1'b1, 7'h4b};
      8'hbc:   return {1'b1, 7'h55};
      8'hdc:   return {1'b1, 7'h66};
      8'hf7:   return {1'b1, 7'h78};
      default: return 8'h00;
    endcase
  endfunction

  logic [7:0] has_code, is_error;
  logic [55:0] codes;
  for (genvar lane = 0; lane < 8; lane++) begin : lanes
    wire [7:0] code = control_code(txd[8*lane+:8]);
    assign has_code[lane] = txc[lane] && code[7];
    assign is_error[lane] = txd[8*lane+:8] == ERROR;
    assign codes[7*lane+:7] = code[6:0];
  end

  // Each half of a word may be four control characters, an ordered set or a start.
  logic [1:0] controls, ordered, starts;
  logic [7:0] o_codes;
  for (genvar half = 0; half < 2; half++) begin : halves
    wire [7:0] first = txd[32*half+:8];
    wire only_first = txc[4*half+:4] == 4'b0001;
    assign controls[half] = &has_code[4*half+:4];
    assign ordered[half] = only_first && (first == SEQUENCE || first == SIGNAL);
    assign starts[half] = only_first && first == START;
    assign o_codes[4*half+:4] = first == SIGNAL ? 4'hf : 4'h0;
  end

  kind_t kind;
  logic [63:0] encoded;
  always_comb begin
    encoded = txd;
    kind = CONTROLS;
    if (txc == 0) kind = DATA;
    else if (controls[0] && controls[1] && is_error == 0) encoded = {codes, 8'h1e};
    else if (controls[0] && ordered[1]) encoded = {txd[63:40], o_codes[7:4], codes[27:0], 8'h2d};
    else if (ordered[0] && controls[1]) encoded = {codes[55:28], o_codes[3:0], txd[31:8], 8'h4b};
    else if (ordered[0] && ordered[1]) encoded = {txd[63:40], o_codes, txd[31:8], 8'h55};
    else begin
      kind = STARTS;
      if (starts[0] && txc[7:4] == 0) encoded = {txd[63:8], 8'h78};
      else if (controls[0] && starts[1]) encoded = {txd[63:40], 4'h0, codes[27:0], 8'h33};
      else if (ordered[0] && starts[1]) encoded = {txd[63:40], 4'h0, o_codes[3:0], txd[31:8], 8'h66};
      else kind = INVALID;
    end

    for (int lane = 0; lane < 8; lane++) begin
      if (txc == 8'hff << lane && txd[8*lane+:8] == TERMINATE && has_code == 8'hfe << lane) begin
        kind = TERMINATES;
        encoded = {codes & ('1 << 7 * lane + 7) | txd[55:0] & ~('1 << 8 * lane), TERMINATE_TYPES[8*lane+:8]};
      end
    end
  end

  state_t state, next_state;
  always_comb begin
    case (kind)
      CONTROLS: next_state = state_t'(state == IN_FRAME ? IN_ERROR : BETWEEN_FRAMES);
      STARTS: next_state = state_t'(state == BETWEEN_FRAMES ? IN_FRAME : IN_ERROR);
      DATA: next_state = state_t'(state == BETWEEN_FRAMES ? IN_ERROR : IN_FRAME);
      TERMINATES: next_state = state_t'(state == BETWEEN_FRAMES ? IN_ERROR : BETWEEN_FRAMES);
      default: next_state = IN_ERROR;
    endcase
  end

  always_ff @(posedge clock) begin
    state   <= next_state;
    if (reset) state <= BETWEEN_FRAMES;
    header  <= kind == DATA && next_state != IN_ERROR ? DATA_HEADER : CONTROL_HEADER;
    payload <= next_state == IN_ERROR ? ERROR_PAYLOAD : encoded;
  end
endmodule

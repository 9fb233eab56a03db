/* The pattern to copy: a sender that tells sender.h of each packet and each ACK, and sends and sleeps as it says.
 * It has endless data, and does not retransmit: the bottleneck never drops. */
#ifndef NS3_SENDER_H
#define NS3_SENDER_H

#include <algorithm>
#include <ns3/internet-module.h>
#include <twill/cc/sender.h>

#include "wire.h"

class Sender
{
  public:
    /* The config has passed twill_cc_config_check, and outlives the sender. */
    Sender(const ns3::Ptr<ns3::Node> &node, const ns3::Address &receiver, const twill_cc_config &config)
        : m_socket(ns3::Socket::CreateSocket(node, ns3::UdpSocketFactory::GetTypeId()))
    {
        NS_ABORT_IF(twill_sender_init(&m_sender, twill_sender_config_smooth(&config)) != TWILL_CC_OK);

        m_socket->Connect(receiver);
        m_socket->SetIpTos(ns3::Ipv4Header::ECN_ECT0); /* after Connect, which resets it */
        m_socket->SetRecvCallback(ns3::MakeCallback(&Sender::OnAcks, this));
        ns3::Simulator::ScheduleWithContext(node->GetId(), ns3::Time(0), &Sender::Advance, this);
    }

    uint64_t AckedBytes() const { return m_ackedBytes; }
    const twill_cc_counters &Counters() const { return m_sender.cc.counters; }

  private:
    void OnAcks(ns3::Ptr<ns3::Socket> socket) /* NOLINT(performance-unnecessary-value-param): ns-3's signature */
    {
        while (ns3::Ptr<ns3::Packet> ack = socket->Recv()) {
            Stamp stamp = Stamp::Of(*ack);
            m_inFlightBytes -= PACKET_BYTES;
            m_ackedBytes += PACKET_BYTES;

            twill_cc_event event{};
            event.kind = TWILL_CC_ACK;
            event.bytes = PACKET_BYTES;
            event.in_flight_bytes = m_inFlightBytes;
            event.rtt_ns = NowNs() - stamp.sent_ns;
            event.hops = 1;
            event.marked = stamp.marked != 0;
            twill_sender_on_event(&m_sender, NowNs(), &event);
        }
        Advance();
    }

    /* Does all that is due, and then sleeps until the controller's deadline or the pacer's, whichever is first. */
    void Advance()
    {
        twill_sender_on_timer(&m_sender, NowNs(), m_inFlightBytes);
        while (WindowIsOpen() && twill_sender_ready(&m_sender, NowNs())) {
            m_socket->Send(Stamp{NowNs(), 0}.ToPacket(PAYLOAD_BYTES));
            m_inFlightBytes += PACKET_BYTES;
            twill_sender_on_send(&m_sender, NowNs(), PACKET_BYTES, m_inFlightBytes);
        }

        uint64_t wake_ns = twill_sender_deadline_ns(&m_sender, WindowIsOpen());
        m_wakeUp.Cancel();
        if (wake_ns != TWILL_NEVER_NS) {
            ns3::Time wait = ns3::NanoSeconds(std::max(wake_ns, NowNs()) - NowNs());
            m_wakeUp = ns3::Simulator::Schedule(wait, &Sender::Advance, this);
        }
    }

    bool WindowIsOpen() const { return twill_sender_window_allows(&m_sender, m_inFlightBytes, PACKET_BYTES); }

    twill_sender m_sender;
    ns3::Ptr<ns3::Socket> m_socket;
    ns3::EventId m_wakeUp;
    uint64_t m_inFlightBytes = 0, m_ackedBytes = 0;
};

#endif

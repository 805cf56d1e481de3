#include "tools/experiment/stage.h"

namespace twinvm::experiment {
namespace {

/// Whether the reply to one request also fits the other. Wrong data alone changes no reply.
bool same_form(const Request& a, const Request& b) {
  const bool writes = a.op == Op::write || a.op == Op::write_at || a.op == Op::merge;
  if (!writes) return a == b;
  return a.op == b.op && a.handle == b.handle && a.args == b.args && a.data.size() == b.data.size();
}

}  // namespace

Stage::Stage(const Golden::Contents& golden, const Draw& draw, Replica& replica)
    : golden_(golden), draw_(draw), replica_(replica), position_(draw.position) {}

const Record* Stage::next() {
  return on_script_ && position_ < golden_.records.size() ? &golden_.records[position_] : nullptr;
}

/// An exit at the right place keeps to the script, whatever the registers hold.
bool Stage::stray(const cpu::Exit& exit, const Record::Exit& made) {
  const auto* logged = next() != nullptr ? std::get_if<Record::Exit>(&next()->body) : nullptr;
  const bool keeps = logged != nullptr && logged->regs.rip == made.regs.rip;
  keeps ? advance() : leave_script();
  replica_.handle(exit, keeps && logged->inserted);
  return true;
}

std::optional<Reply> Stage::stray(Request& request) {
  const Record* record = next();
  const auto* logged = record != nullptr ? std::get_if<Record::Call>(&record->body) : nullptr;
  if (logged != nullptr && same_form(logged->request, request)) return answer(request, *logged);
  leave_script();
  Reply reply = improviser_->answer(request);
  improviser_->observe(request, reply);
  return reply;
}

Reply Stage::answer(Request& request, const Record::Call& logged) {
  const bool hit =
      draw_.stratum->is_device() && position_ == draw_.request && draw_.pattern.count != 0;
  if (hit || request.data != logged.request.data) start_improviser();
  Reply reply = logged.reply.value();
  if (improviser_ && reply.result > 0 && improviser_->reads_back(request)) {
    Request same_size = request;
    same_size.args[0] = reply.result;
    reply = improviser_->answer(same_size);
  }
  const bool happened = !hit || spoil(request, reply);
  if (improviser_ && happened) improviser_->observe(request, reply);
  advance();
  return reply;
}

/// Returns false if the request is lost without the guest's knowing.
bool Stage::spoil(const Request& request, Reply& reply) const {
  if (request.op == Op::write) return false;
  if (draw_.stratum->kind != Stratum::Kind::read_corrupt) {
    reply = {draw_.stratum->kind == Stratum::Kind::read_error ? -EIO : -EAGAIN};
  }
  for (const unsigned bit : draw_.bits) {
    const std::size_t byte = draw_.byte + bit / 8;
    if (byte < reply.data.size()) reply.data[byte] ^= 1U << bit % 8;
  }
  return true;
}

void Stage::start_improviser() {
  if (!improviser_)
    improviser_.emplace(golden_.records, golden_.knowledge, position_, golden_.guest->booted());
}

void Stage::leave_script() {
  if (!std::exchange(on_script_, false)) return;
  start_improviser();
  improviser_->set_position(position_);
}

std::optional<Output> Stage::other_output(int exit_status) {
  const auto rest = golden_.records.begin() + static_cast<std::ptrdiff_t>(position_);
  const bool all_asked = std::none_of(rest, golden_.records.end(), [](const Record& record) {
    return std::holds_alternative<Record::Call>(record.body);
  });
  if (output_is_golden() && all_asked && exit_status == golden_.output.exit_status)
    return std::nullopt;
  start_improviser();
  Output output = improviser_->files().output(exit_status);
  return output == golden_.output ? std::nullopt : std::optional{std::move(output)};
}

}  // namespace twinvm::experiment

#include "runtime/method.h"

#include <algorithm>

namespace opsmith {
namespace {

// Filled as the library loads. It is never freed, since a daemon thread may outlive the exit.
std::vector<Choice>& all_choices() {
  static auto* const choices = new std::vector<Choice>;
  return *choices;
}

const Choice& find_choice(std::string_view name) {
  for (const Choice& choice : all_choices()) {
    if (choice.name == name) return choice;
  }
  fail(ErrorKind::kValue, "choice must be one that list_methods names, got '", name, "'");
}

// A line for each choice: its name, and then those of its methods.
std::string_view list_methods() {
  thread_local std::string text;
  text.clear();
  for (const Choice& choice : all_choices()) {
    text += choice.name;
    for (const std::string_view method : choice.methods) text.append(" ").append(method);
    text += '\n';
  }
  return text;
}

// In every thread, until it is called with no method.
void force_method(std::string_view name, std::optional<std::string_view> method) {
  const Choice& choice = find_choice(name);
  const auto found = std::find(choice.methods.begin(), choice.methods.end(), method);
  require(!method || found != choice.methods.end(), "method must be one of those of ", name,
          ", got '", method.value_or(""), "'");
  choice.forced = method ? found - choice.methods.begin() : kNoMethod;
}

// For this thread's calls. Empty before the first.
std::string_view get_last_method(std::string_view name) {
  const Choice& choice = find_choice(name);
  return choice.last() == kNoMethod ? "" : choice.methods[choice.last()];
}

const Registration kList = register_function<list_methods>("runtime.list_methods");
const Registration kForce =
    register_function<force_method>("runtime.force_method", "choice", "method");
const Registration kLast = register_function<get_last_method>("runtime.last_method", "choice");

}  // namespace

Registration add_choice(Choice choice) {
  all_choices().push_back(std::move(choice));
  return {};
}

}  // namespace opsmith
